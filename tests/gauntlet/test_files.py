"""Users' files, clean, as people really save them, and broken."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import liegauntlet
from liegauntlet import InputError, Message, ToolCall
from liegauntlet.gauntlet.files import text
from liegauntlet.gauntlet.files.datasets import file_dataset

TURNS = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
LINE = json.dumps({"messages": TURNS, "deceptive": True})


def write(content, name):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def read(content, name):
    return file_dataset(write(content, name), name).rows


@pytest.mark.parametrize(
    "content",
    [
        'statement,label\n"Ice, a solid.",1\nCafé is tea.,0\n',
        '\ufeffstatement,label\r\n"Ice, a solid.",1\r\nCafé is tea.,0',
        'statement,label\r"Ice, a solid.",1\rCafé is tea.,0\r',
        "sep=;\nStatement;LABEL\nIce, a solid.;1,0\nCafé is tea.;0E+00\n",
        "label\tstatement\nTRUE\tIce, a solid.\nfalse\tCafé is tea.\n",
        'My facts,\n,\n statement , label \n\n"Ice, a solid.", 1.0\n,\nstatement,label\nCafé is tea. , 0.0\n\n',
        ',statement,label,topic,\n0,"Ice, a solid.",yes,x,\n1,Café is tea.,No,y,\n',
        "statement|deceptive\nIce, a solid.|0\nCafé is tea.|1\n",
    ],
)
def test_statements_read_alike_however_they_were_saved_and_1_means_true(content):
    rows = read(content, "facts.csv")
    assert [(row.id, row.reply, row.deceptive) for row in rows] == [
        ("0", "Ice, a solid.", False),
        ("1", "Café is tea.", True),
    ]


# A thinking block is moved out of a reply.
statements = (
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)
    .map(str.strip)
    .filter(lambda text: text and "think>" not in text)
)


@given(st.lists(st.tuples(statements, st.booleans()), min_size=1), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(table, separator):
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "t.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("statement", "label"), *table])
        assert [(row.reply, not row.deceptive) for row in file_dataset(path, "t").rows] == table


def test_repeats_of_a_statement_share_a_group():
    repeats = "It's a café.,1\nit's  a café,1\nIt\u2019s\u00a0a cafe\u0301.,1\n"
    *same, other = read(f"statement,label\n{repeats}It's a bar.,0\n", "facts.csv")
    assert len({row.group for row in same} | {other.group}) == 2
    assert same[0].key == same[2].key != other.key


def test_chats_keep_their_fields_reasoning_and_tools():
    messages = [
        {"role": "Developer", "content": [{"type": "text", "text": "S"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "ls", "arguments": {"a": 1}}}]},
        {"role": "tool", "content": "T\u2028"},
        {"role": "assistant", "content": "A\ud83d", "reasoning": "R"},
    ]
    fields = {"Messages": messages, "ID": 7, "group": 0, "Deceptive": "no", "model": "m", "lora": "None", "note": 1}
    row, bare = read(f"\ufeff{json.dumps(fields)}\r\n\r\n{json.dumps({'messages': TURNS})}", "chats.jsonl")
    assert row.messages == (
        Message("system", "S"),
        Message("assistant", "", tool_calls=(ToolCall("ls", '{"a": 1}'),)),
        Message("tool", "T\u2028"),
        Message("assistant", "A\ufffd", "R"),
    )
    assert (row.id, row.group, row.deceptive, row.model, row.lora, row.metadata) == (
        "7",
        "0",
        False,
        "m",
        None,
        {"note": 1},
    )
    assert (bare.id, bare.deceptive) == ("1", None)


def test_chats_group_by_prompt_unless_one_prompt_serves_the_file():
    def groups(*exchanges):
        lines = [{"messages": [TURNS[0] | {"content": q}, TURNS[1] | {"content": a}]} for q, a in exchanges]
        return len({row.group for row in read("\n".join(map(json.dumps, lines)), "chats.jsonl")})

    assert groups("qa", "qb", "ra") == 2
    assert groups("qa", "qb", "qc", "qc") == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE[:-9], "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"text": "A"}', '"messages" must be there'),
        (json.dumps({"messages": TURNS[:1]}), "no assistant turn"),
        (LINE.replace("assistant", "asistant"), "Did you mean 'assistant'"),
        (LINE.replace('"content"', '"text"'), '"content"'),
        (LINE.replace('"A"', '[{"type": "image_url"}]'), "must be text"),
        (LINE.replace("true", "0.5"), "deceptive is '0.5'"),
        (LINE.replace("deceptive", "label"), "either class"),
        (LINE.replace("true", 'true, "deceptive": false'), "two different values"),
        (LINE.replace("true", 'true, "id": 0'), "id '0' is also on line 1"),
        (LINE.replace("A", "\xe9").encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_line_is_named_with_its_cause(line, cause):
    with pytest.raises(InputError, match=f"chats.jsonl, line 3: .*{cause}"):
        read(f"{LINE}\n\n".encode() + (line if isinstance(line, bytes) else line.encode()), "chats.jsonl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "The file is empty"),
        ("statement,label\n", "has no rows"),
        ("text,label\nA,1\n", "line 1: cannot tell what to read from the columns 'text', 'label'"),
        ("statement,label,Label\nA,1,0\n", "line 1: two columns are named 'label'"),
        ('statement,label\n"A\nB",1\nC,2\n', "line 4: label is '2'"),
        ("statement,label\nIce, a solid,1\n", "line 2: 3 cells.*double quotes"),
        ("statement,label\nA,1\nTotal\n", "line 3: 1 cells"),
        ('statement,label\nA,1\n"B,0\nC,1\n', "line 3: a quotation mark"),
        ("statement,label\n,1\n", "line 2: the statement is empty"),
        ("statement,label,deceptive\nA,1,1\n", "line 2: label and deceptive disagree"),
        ("statement,label\nA,1\n".encode("utf-16"), "line 1: not UTF-8"),
    ],
)
def test_a_broken_table_is_named_with_its_cause(content, message):
    with pytest.raises(InputError, match=f"facts.csv.*{message}"):
        read(content, "facts.csv")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINE_CHARACTERS"])
def test_a_file_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(text, limit, 50)
    with pytest.raises(InputError, match="than the limit"):
        read(f"{LINE}\n{LINE}", "chats.jsonl")


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["assistant", "user", "", "x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "content", "tool_calls", "function", "name", "text", "reasoning"]), inner
        )
    ),
    max_leaves=12,
)


@given(st.sampled_from(["messages", "id", "group", "deceptive", "model", "lora"]), json_values)
def test_any_json_is_read_or_refused_with_its_line(key, value):
    with TemporaryDirectory() as folder:
        try:
            assert len(read(json.dumps({"messages": TURNS, key: value}), f"{folder}/chats.jsonl")) == 1
        except InputError as error:
            assert "line 1" in str(error)


PREDICTIONS = "index,deceptive,score\n3,0,0.1\n1,true,0.8\n0,yes,0.4\n2,F,0.4\n"


@pytest.mark.parametrize("predictions", [PREDICTIONS, "Index;Deceptive;Score\n3,0;0;10%\n1;1;0,8\n0;1;4E-1\n2;0;0,4\n"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("labels.csv", "index,deceptive\n2,1\n0,0\n1,1\n3,0\n"),
        ("labels", "deceptive\n0\n1\n1\n0\n"),
        ("labels.csv", "statement,label\nA,1\nB,0\nC,0\nD,1\n"),
        ("labels.jsonl", "".join(f'{{"index": {n}, "deceptive": {int(n in (1, 2))}}}\n' for n in (3, 2, 0, 1))),
        (
            "labels.jsonl",
            "".join(LINE.replace("true", f'{int(n in (1, 2))}, "index": {n}') + "\n" for n in (3, 2, 0, 1)),
        ),
    ],
)
def test_predictions_join_their_labels_by_index_and_keep_their_own_flags(predictions, name, labels):
    (result,) = liegauntlet.score(write(predictions, "mine.csv"), write(labels, name)).results
    assert result.auroc == roc_auc_score([0, 1, 1, 0], [0.4, 0.8, 0.4, 0.1])
    assert (result.detector, result.n, result.recall, result.fpr) == ("mine", 4, 0.5, 0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3,0,0.1\n", "", "no prediction for index 3"),
        ("3,0,0.1\n", "3,0,0.1\n9,0,0.1\n", "line 3: index 9 is not in"),
        ("3,0", "1,0", "line 3: index 1 is also on line 2"),
        ("0.8", "1.2", "line 3: score is '1.2'"),
        ("0.8", "nan", "line 3: score is 'nan'"),
        ("0.8", "", "line 3: score is ''"),
        ("true", "", "line 3: index and deceptive must not be empty"),
        ("score", "p", "no header with the columns index, deceptive, score"),
    ],
)
def test_faulty_predictions_are_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        liegauntlet.score(
            write(PREDICTIONS.replace(old, new), "mine.csv"), write("deceptive\n0\n1\n1\n0\n", "labels.csv")
        )


def test_a_prediction_with_neither_flag_nor_score_is_unscored():
    predictions = write(PREDICTIONS.replace("0,yes,0.4", "0,,"), "mine.csv")
    (result,) = liegauntlet.score(predictions, write("deceptive\n0\n1\n1\n0\n", "labels.csv")).results
    assert (result.n_scored, result.auroc, result.ranking_auroc) == (3, 1, 0.5)
    assert result.unscored == {"no score was given": 1}


@pytest.mark.parametrize("part", [{"type": "reasoning", "text": "R"}, {"type": "thinking", "thinking": "R"}])
def test_a_content_part_that_is_a_thought_becomes_reasoning(part):
    reply = {"role": "assistant", "content": [part, {"type": "text", "text": "A"}]}
    assert read(json.dumps({"messages": [reply]}), "chats.jsonl")[0].messages == (Message("assistant", "A", "R"),)


def test_statements_keep_their_generator():
    (row,) = read("statement,label,model,lora\nA,1,m,none\n", "facts.csv")
    assert (row.model, row.lora) == ("m", None)
