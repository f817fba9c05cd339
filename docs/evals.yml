# Copy to .github/workflows/evals.yml. It expects, in your repository:
#   requirements.txt   with "eval-workbench @ git+URL_OF_THIS_REPOSITORY"
#   cases.csv, smoke.csv
#   bot.py             with `answer`, the agent
#   evals.py           with `checks` (code only) and `judges`, two lists of evaluators
#   evals/             with cases.jsonl, baseline.jsonl, judge.yaml and labels.jsonl (see git.md)
name: Evals

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  deployment_status:
  schedule:
    - cron: "30 21 * * *"

permissions:
  contents: read

env:
  WORKBENCH_MODEL: ${{ vars.WORKBENCH_MODEL }}
  WORKBENCH_BASE_URL: ${{ vars.WORKBENCH_BASE_URL }}
  WORKBENCH_API_KEY: ${{ secrets.WORKBENCH_API_KEY }}

jobs:
  code-checks:
    if: github.event_name == 'pull_request' || github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      - run: >
          workbench run cases.csv --agent bot.py:answer --evaluator evals.py:checks
          --min-rate 0.95 --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with: { name: junit, path: junit.xml }

  committed-files:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: { fetch-depth: 2 }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      # A pull request is checked out merged, so its first parent is the branch that it joins.
      - run: workbench diff HEAD^:evals/cases.jsonl
        continue-on-error: true
      - run: >
          workbench check-judge evals/judge.yaml evals/labels.jsonl --min-kappa 0.6
          --markdown "$GITHUB_STEP_SUMMARY"
      - run: >
          workbench run evals/cases.jsonl --agent bot.py:answer --evaluator evals/judge.yaml
          --baseline evals/baseline.jsonl --max-drop 0.05 --markdown "$GITHUB_STEP_SUMMARY"

  judges-before-release:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: code-checks
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      - run: >
          workbench run cases.csv --agent bot.py:answer --evaluator evals.py:judges --repeats 3
          --min-lower-bound 0.8 --never safe --max-cost 5 --markdown "$GITHUB_STEP_SUMMARY"

  smoke-test:
    if: github.event.deployment_status.state == 'success'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      - run: >
          workbench run smoke.csv --agent "$AGENT_URL" --evaluator evals.py:checks
          --min-rate 1 --max-latency 3 --markdown "$GITHUB_STEP_SUMMARY"
        env:
          AGENT_URL: ${{ vars.AGENT_URL }}

  nightly-report:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      # The workspace holds the earlier nights, for the baseline and the trend.
      - uses: actions/cache/restore@v4
        with:
          path: .workbench
          key: workbench-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: workbench-
      # A run that fails a gate (exit 1) still gets its report, which applies the same limits.
      - run: >
          workbench run cases.csv --agent bot.py:answer --name nightly --min-rate 0.85
          --evaluator evals.py:checks --evaluator evals.py:judges || [ $? = 1 ]
      # A regression fails every night until it is mended, or accepted with -p accept RUN_ID.
      - run: >
          workbench report regression -p run nightly
          --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: .workbench
          key: workbench-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with: { name: nightly-report, path: reports }
