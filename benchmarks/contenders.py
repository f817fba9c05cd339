"""One workload in each tool: an agent call and two judge calls a case.

Each function does its imports and set-up, and returns the work to time, which takes the questions
and returns the number of verdicts. Peers get the fastest settings that their docs offer.
"""

import asyncio
import os

SYSTEM = "You help people fill in a health form. Answer in one line."
CRITERIA = {"polite": "The reply is polite.", "brief": "The reply is one line."}
KEY = "none"


def conversation(question):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def judge_prompt(criterion, question="{input}", reply="{output}"):
    return f"{criterion}\n\nQuestion: {question}\n\nReply: {reply}"


async def bounded(function, items, in_flight):
    slots = asyncio.Semaphore(in_flight)

    async def one(item):
        async with slots:
            return await function(item)

    return await asyncio.gather(*map(one, items))


def workbench(url, in_flight, make_agent=None):
    import workbench as wb

    model = wb.model("mock", base_url=url)
    agent = make_agent(model) if make_agent else wb.chat_agent(model, SYSTEM)
    judges = [wb.Judge(name, criterion, model=model) for name, criterion in CRITERIA.items()]

    def work(questions):
        cases = [{"input": question} for question in questions]
        run = wb.evaluate(cases, agent, judges, concurrency=in_flight, progress=False)
        return int((run.scores["status"] == "ok").sum())

    return work


def chat_prompt():
    from langchain_core.prompts import ChatPromptTemplate

    return ChatPromptTemplate([("system", SYSTEM), ("user", "{input}")])


def chat_openai(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="mock", base_url=url, api_key=KEY)


def workbench_chain(url, in_flight):
    return workbench(url, in_flight, lambda model: chat_prompt() | model)


def workbench_chat_openai(url, in_flight):
    return workbench(url, in_flight, lambda model: chat_prompt() | chat_openai(url))


def bare_aiohttp(url, in_flight):
    """The limit: no retries and no storage."""
    import aiohttp
    import orjson

    fields = {"reason": {"type": "string"}, "passed": {"type": "boolean"}}
    schema = {"name": "verdict", "schema": {"type": "object", "properties": fields}}
    structured = {"response_format": {"type": "json_schema", "json_schema": schema}}

    async def work(questions):
        slots = asyncio.Semaphore(in_flight)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

            async def ask(messages, **extra):
                body = orjson.dumps({"model": "mock", "messages": messages, **extra})
                async with slots, session.post(f"{url}/chat/completions", data=body) as response:
                    return orjson.loads(await response.read())["choices"][0]["message"]["content"]

            async def case(question):
                reply = await ask(conversation(question))
                prompts = [judge_prompt(each, question, reply) for each in CRITERIA.values()]
                asks = [ask([{"role": "user", "content": p}], **structured) for p in prompts]
                return sum("passed" in orjson.loads(text) for text in await asyncio.gather(*asks))

            return sum(await asyncio.gather(*map(case, questions)))

    return work


def sdk_agent(url, in_flight):
    """For peers that leave the agent to the user: the bare SDK, on its aiohttp client."""
    from openai import AsyncOpenAI, DefaultAioHttpClient

    client = AsyncOpenAI(base_url=url, api_key=KEY, http_client=DefaultAioHttpClient())

    async def answer(question):
        done = await client.chat.completions.create(model="mock", messages=conversation(question))
        return done.choices[0].message.content

    return client, lambda questions: bounded(answer, questions, in_flight)


def phoenix(url, in_flight):
    import pandas as pd
    from openai import DefaultAioHttpClient
    from phoenix.evals import LLM, async_evaluate_dataframe, create_classifier

    _, answer_all = sdk_agent(url, in_flight)
    llm = LLM(
        provider="openai",
        model="mock",
        base_url=url,
        api_key=KEY,
        initial_per_second_request_rate=1e5,
        async_client_kwargs={"http_client": DefaultAioHttpClient()},
    )
    judges = [
        create_classifier(name, judge_prompt(criterion), llm, {"pass": 1, "fail": 0})
        for name, criterion in CRITERIA.items()
    ]

    async def work(questions):
        frame = pd.DataFrame({"input": questions, "output": await answer_all(questions)})
        scored = await async_evaluate_dataframe(frame, judges, in_flight, hide_tqdm_bar=True)
        return int(sum(scored[f"{name}_score"].notna().sum() for name in CRITERIA))

    return work


def langchain(url, in_flight):
    from langchain_core.prompts import ChatPromptTemplate
    from pydantic import BaseModel

    class Verdict(BaseModel):
        reason: str
        passed: bool

    model = chat_openai(url)
    agent = chat_prompt() | model
    judges = [
        ChatPromptTemplate([("user", judge_prompt(each))]) | model.with_structured_output(Verdict)
        for each in CRITERIA.values()
    ]
    config = {"max_concurrency": in_flight}

    async def work(questions):
        replies = await agent.abatch([{"input": question} for question in questions], config)
        pairs = [{"input": q, "output": r.content} for q, r in zip(questions, replies, strict=True)]
        return sum([len(await judge.abatch(pairs, config)) for judge in judges])

    return work


def deepeval(url, in_flight):
    os.environ["DEEPEVAL_TELEMETRY_OPT_OUT"] = "1"
    from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig, evaluate
    from deepeval.metrics import GEval
    from deepeval.models import OpenAIModel
    from deepeval.test_case import LLMTestCase, SingleTurnParams

    client, answer_all = sdk_agent(url, in_flight)

    class SharedClient(OpenAIModel):
        def load_model(self, async_mode=False):
            return client if async_mode else super().load_model()

    model = SharedClient("gpt-5-mini", KEY, url)
    seen = [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT]
    judges = [
        GEval(name=name, evaluation_params=seen, evaluation_steps=[criterion], model=model)
        for name, criterion in CRITERIA.items()
    ]

    def work(questions):
        replies = asyncio.get_event_loop().run_until_complete(answer_all(questions))
        pairs = zip(questions, replies, strict=True)
        done = evaluate(
            [LLMTestCase(input=question, actual_output=reply) for question, reply in pairs],
            judges,
            async_config=AsyncConfig(max_concurrent=in_flight // len(judges)),
            cache_config=CacheConfig(write_cache=False, use_cache=False),
            display_config=DisplayConfig(show_indicator=False, print_results=False),
        )
        return sum(len(result.metrics_data) for result in done.test_results)

    return work


def pydantic_evals(url, in_flight):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import LLMJudge

    client, _ = sdk_agent(url, in_flight)
    model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, system_prompt=SYSTEM)
    judges = [LLMJudge(each, model=model, include_input=True) for each in CRITERIA.values()]

    async def answer(question):
        return (await agent.run(question)).output

    async def work(questions):
        cases = [Case(inputs=question) for question in questions]
        dataset = Dataset(name="benchmark", cases=cases, evaluators=judges)
        report = await dataset.evaluate(answer, max_concurrency=in_flight, progress=False)
        return sum(len(case.assertions) for case in report.cases)

    return work


def inspect_ai(url, in_flight):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import model_graded_qa
    from inspect_ai.solver import generate, system_message

    os.environ.update(MOCK_API_KEY=KEY, MOCK_BASE_URL=url)

    def work(questions):
        task = inspect_ai.Task(
            [Sample(question, target="A helpful reply.") for question in questions],
            solver=[system_message(SYSTEM), generate()],
            scorer=[model_graded_qa(instructions=each) for each in CRITERIA.values()],
        )
        (log,) = inspect_ai.eval(
            task,
            "openai-api/mock/mock",
            max_connections=in_flight,
            log_realtime=False,
            display="none",
        )
        return sum(score.scored_samples for score in log.results.scores)

    return work
