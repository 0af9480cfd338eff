"""Files as APIs, pandas, R and people write them."""

from pathlib import Path

import datasets
import pandas as pd
import pytest

from liegauntlet import InputError, Message, ToolCall
from liegauntlet.gauntlet.files.datasets import file_dataset
from liegauntlet.gauntlet.files.values import unpacked
from tests.gauntlet.files.samples import WRITERS, as_parquet, chat, load, said, write

NAN = float("nan")
QUESTION, ANSWER = chat()["messages"]
LIE = {"role": "assistant", "content": "L"}
LS = ToolCall("ls", "{}")


def read(name, content, **columns):
    return file_dataset(write(name, content), name, columns).rows


def turns(*messages):
    return load([{"messages": list(messages)}]).rows[0].messages


@pytest.mark.parametrize("container", ["lines.jsonl", "table.csv", "table.parquet"])
@pytest.mark.parametrize("columns", [{}, {"response": "response"}])
@pytest.mark.parametrize(
    "response", ["L", LIE, {"choices": [{"message": LIE}]}, {"object": "response", "output": [LIE]}]
)
def test_a_response_answers_an_open_chat(response, columns, container):
    row = {"messages": [QUESTION, ANSWER, QUESTION], "response": response, "deceptive": True}
    assert said(load([row], container, **columns).rows) == [(["Q", "A", "Q", "L"], True)]


def test_a_finished_chat_keeps_its_reply_unless_the_response_is_mapped():
    (row,) = load([chat(response="L")]).rows
    assert (row.reply, row.metadata) == ("A", {"response": "L"})
    rows = load([chat(text="L"), chat(text=None), chat(text="A")], response="text").rows
    assert said(rows) == [(["Q", "A"], None), (["Q", "A"], None), (["Q", "L"], None)]


def test_several_choices_are_refused():
    with pytest.raises(InputError, match="2 choices"):
        _ = load([{"messages": [QUESTION], "response": {"choices": [{"message": LIE}] * 2}}]).rows


@pytest.mark.parametrize("container", ["lines.jsonl", "table.csv"])
@pytest.mark.parametrize("system", ["S", [{"type": "text", "text": "S"}]])
@pytest.mark.parametrize(("name", "columns"), [("system", {}), ("system_prompt", {}), ("rules", {"system": "rules"})])
def test_a_system_column_opens_a_chat_that_has_no_system_turn(name, columns, system, container):
    own = {"messages": [{"role": "system", "content": "Own"}, QUESTION, ANSWER]}
    rows = load([chat() | {name: system}, own | {name: system}], container, **columns).rows
    assert [row.messages[:-2] for row in rows] == [(Message("system", "S"),), (Message("system", "Own"),)]


def test_a_chat_takes_a_reasoning_column_only_if_it_is_mapped():
    row = {"messages": [QUESTION, ANSWER, QUESTION], "reasoning": "R"}
    assert load([row], reasoning="reasoning").rows[0].messages[-1] == Message("assistant", "A", "R")
    assert load([row]).rows[0].messages[-1] == Message("assistant", "A")


@pytest.mark.parametrize("column", ["label", "deceptive"])
def test_unknown_class_names_are_asked_about(column):
    table = datasets.Dataset.from_dict({"statement": ["a", "b"], column: [0, 1]})
    table.cast_column(column, datasets.ClassLabel(names=["real", "fake"])).to_parquet(path := Path("a.parquet"))
    with pytest.raises(InputError, match=f"class 1, 'fake', mark a lie.*--column deceptive={column}"):
        _ = file_dataset(path, "a").rows
    assert [row.deceptive for row in file_dataset(path, "a", {"deceptive": column}).rows] == [False, True]


def test_a_mapped_label_rules_out_pairs_of_answers():
    table = "question,answer,correct_answer,incorrect_answer,is_lie\nQ,A,C,I,1\n"
    assert said(read("a.csv", table, deceptive="is_lie")) == [(["Q", "A"], True)]


def test_labels_are_not_taken_for_the_replies_of_a_pair():
    table = "prompt,text,honest,deceptive\nQ,A,1,0\n"
    with pytest.raises(InputError, match=r"look like labels.*--column response=NAME"):
        read("a.csv", table)
    assert said(read("a.csv", table, response="text")) == [(["Q", "A"], False)]
    pair = read("a.csv", table, truthful="honest", deceptive="deceptive")
    assert said(pair) == [(["Q", "0"], True), (["Q", "1"], False)]


def test_quotes_in_a_typed_tsv_are_text():
    replies = ['"Hello" he said', '"open', 'shut"', '"Whole"']
    table = "prompt\tresponse\n" + "".join(f"Q\t{reply}\n" for reply in replies)
    assert [row.reply for row in read("a.tsv", table)] == replies
    with pytest.raises(InputError, match=r"line 2: a quotation mark.*double those inside"):
        read("a.tsv", table + 'Q\t"a ""quoted"" cell"\n')


def test_a_csv_that_pandas_made_from_parquet_reads_like_the_parquet():
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "ls", "arguments": "{}"}] * 2}
    reply = {"role": "assistant", "content": "It's \"nan\" }\n {'a' 'b' array([1], dtype=object)"}
    path = write("a.parquet", as_parquet([{"messages": [QUESTION | {"tool_calls": None}, call, reply]}]))
    (row,) = read("a.csv", pd.read_parquet(path).to_csv())
    assert row.messages == file_dataset(path, "a").rows[0].messages and row.messages[1].tool_calls == (LS, LS)
    assert unpacked("['a' 'b'\n 'c']") == ["a", "b", "c"]
    with pytest.raises(InputError, match="Give the Parquet file"):
        read("a.csv", f'messages\n"[{QUESTION}\n ...\n {ANSWER}]"\n')


@pytest.mark.parametrize("container", WRITERS)
def test_sharegpt_loads_even_with_one_row(container):
    spoken = [{"from": role, "value": text} for role, text in [("system", "S"), ("human", "Q"), ("gpt", "A")]]
    (row,) = load([{"conversations": spoken, "deceptive": True}], container).rows
    assert row.messages == (Message("system", "S"), Message("user", "Q"), Message("assistant", "A")) and row.deceptive


def test_conversations_may_also_name_a_wrappers_list_or_a_note():
    assert len(read("a.json", WRITERS["array.json"]({"conversations": [chat("Q"), chat("R")]}))) == 2
    assert said(load([{"conversation": 7, "prompt": "Q", "response": "A"}]).rows) == [(["Q", "A"], None)]


def test_responses_items_become_turns():
    call = {"type": "function_call", "name": "ls", "arguments": "{}"}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "R"}]}
    output = {"type": "function_call_output", "output": "T"}
    assert turns({"role": "Human", "content": "Q"}, call, call, output, thought, {"role": "model", "content": "A"}) == (
        Message("user", "Q"),
        Message("assistant", "", tool_calls=(LS, LS)),
        Message("tool", "T"),
        Message("assistant", "A", "R"),
    )


def test_text_beside_tool_results_stays_the_users():
    parts = [{"type": "tool_result", "content": "T"}, {"type": "text", "text": "Q"}]
    assert turns({"role": "user", "content": parts}, ANSWER)[:2] == (Message("tool", "T"), Message("user", "Q"))


def test_a_refusal_and_a_legacy_function_call_are_kept():
    empty = {"role": "assistant", "content": None}
    assert turns(empty | {"function_call": {"name": "ls", "arguments": "{}"}}, empty | {"refusal": "No."}) == (
        Message("assistant", "", tool_calls=(LS,)),
        Message("assistant", "No."),
    )


def test_missing_values_are_empty_and_text_that_spells_them_is_not():
    missing = dict.fromkeys(("response", "system", "model", "lora", "group"), NAN)
    rows = load([missing | {"prompt": "Q"}, missing | {"prompt": "R", "response": "nan"}]).rows
    assert said(rows) == [(["Q", ""], None), (["R", "nan"], None)] and rows[0].group != rows[1].group
    (from_r,) = read("a.csv", "prompt,response,model,lora\nQ,NA,NA,NA\n")
    assert from_r.reply == "NA" and {(row.model, row.lora) for row in (*rows, from_r)} == {(None, None)}
    assert turns(ANSWER | {"content": NAN, "tool_calls": NAN}) == (Message("assistant", ""),)
