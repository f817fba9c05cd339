# The manual as a site: "make docs". A broken link or anchor, or a page left out of nav, is an error.
site_name: eval-workbench
strict: true
use_directory_urls: false
hooks: [docs/site/hooks.py]
extra_css: [docs/site/style.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site fetches nothing from the internet.
  icon:
    logo: material/scale-balance
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as a git host gives.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-.,:!=\[\]()"`/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [., widgets]
          options:
            allow_inspection: false
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            extensions: [docs/site/docstrings.py]
            filters: ["!^_"]
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Home: README.md
      - docs/quickstart.md
      - The course: notebooks/README.md
      - docs/colab.md
      - docs/glossary.md
  - Tasks:
      - Evaluate:
          - docs/cases.md
          - docs/agents.md
          - docs/evaluators.md
          - docs/checks.md
          - docs/runs.md
          - docs/results.md
      - Choose a model:
          - docs/models.md
          - docs/verify.md
          - docs/local-judge.md
          - docs/local-model.md
      - Trust a judge:
          - docs/labelling.md
          - docs/notes.md
          - docs/judges.md
          - docs/built-in-judges.md
          - docs/agreement.md
          - docs/trust.md
          - docs/combining.md
      - Improve an agent:
          - docs/comparing.md
          - docs/agent-lab.md
          - docs/stopping.md
          - docs/cost.md
          - docs/generating.md
      - Test more than a reply:
          - docs/graphs.md
          - docs/spans.md
          - docs/services.md
          - docs/conversations.md
          - docs/retrieval.md
          - docs/speech.md
          - docs/slides.md
      - Ship:
          - docs/gates.md
          - docs/git.md
          - docs/versions.md
          - docs/reports.md
          - docs/clusters.md
      - Watch production:
          - docs/traces.md
          - docs/receiving.md
          - docs/monitoring.md
      - Move and protect data:
          - docs/calibrate.md
          - docs/privacy.md
  - Reference:
      - docs/reference.md
      - Arguments:
          - docs/api/cases.md
          - docs/api/agents.md
          - docs/api/evaluators.md
          - docs/api/checks.md
          - docs/api/running.md
          - docs/api/labels.md
          - docs/api/conversations.md
          - docs/api/monitoring.md
          - docs/api/panels.md
          - docs/api/media.md
      - Formats and methods:
          - docs/reference/tables.md
          - docs/reference/messages.md
          - docs/reference/concurrency.md
          - docs/reference/methods.md
          - docs/workspace-format.md
      - Details of each task:
          - docs/reference/cases.md
          - docs/reference/agents.md
          - docs/reference/evaluators.md
          - docs/reference/checks.md
          - docs/reference/runs.md
          - docs/reference/results.md
          - docs/reference/models.md
          - docs/reference/verify.md
          - docs/reference/local-judge.md
          - docs/reference/local-model.md
          - docs/reference/labelling.md
          - docs/reference/notes.md
          - docs/reference/judges.md
          - docs/reference/built-in-judges.md
          - docs/reference/agreement.md
          - docs/reference/trust.md
          - docs/reference/combining.md
          - docs/reference/comparing.md
          - docs/reference/agent-lab.md
          - docs/reference/stopping.md
          - docs/reference/cost.md
          - docs/reference/generating.md
          - docs/reference/graphs.md
          - docs/reference/spans.md
          - docs/reference/services.md
          - docs/reference/conversations.md
          - docs/reference/retrieval.md
          - docs/reference/speech.md
          - docs/reference/slides.md
          - docs/reference/gates.md
          - docs/reference/git.md
          - docs/reference/versions.md
          - docs/reference/reports.md
          - docs/reference/clusters.md
          - docs/reference/traces.md
          - docs/reference/receiving.md
          - docs/reference/monitoring.md
          - docs/reference/calibrate.md
          - docs/reference/privacy.md
  - docs/figures.md
  - docs/limits.md
  - Contributing:
      - docs/architecture.md
      - CHANGELOG.md
