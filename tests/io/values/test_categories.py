"""A whole number is one category, whatever type an export gave it."""

import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sdgad.frames import table_of
from sdgad_io.files.event_file import EventFile
from sdgad_io.values.columns import layout_of
from sdgad_io.values.hashing import hash_words
from sdgad_schemas.settings.mapping import InputMapping
from tests.io.serializers.producers import avro_record, avro_writer
from tests.io.serializers.reader import PAYMENT, Reader
from tests.io.serializers.stand_in import StandIn

MAPPING = InputMapping(categorical={"category": "category"})
CODES = [5411, 0, -1, 41_111_111]


def assert_categories(rows, words):
    assert rows.categories[:, 0].tolist() == list(map(str, words))
    assert rows.events["categorical"][:, 0].tolist() == hash_words(list(map(str, words))).tolist()


def table(categories):
    size = len(categories)
    return {"src": ["a"] * size, "dst": ["b"] * size, "time": range(size), "category": categories}


def assert_file_has_the_codes(origin):
    with EventFile(origin, MAPPING, layout_of(MAPPING, 4)) as file:
        (chunk,) = file.chunks(10)
    assert chunk.events["categorical"][:, 0].tolist() == hash_words(list(map(str, CODES))).tolist()


@pytest.mark.parametrize("spelling", ["{}", "{}.0", " {}.00 ", "{}.0000000000"])
def test_in_delimited_text(spelling, tmp_path):
    pd.DataFrame(table([spelling.format(code) for code in CODES])).to_csv(tmp_path / "a.csv")
    assert_file_has_the_codes(tmp_path / "a.csv")


def test_in_json_lines(tmp_path):
    lines = (
        json.dumps(PAYMENT | {"id": n, "time": n, "category": c / 1}) for n, c in enumerate(CODES)
    )
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert_file_has_the_codes(tmp_path / "a.jsonl")


@pytest.mark.parametrize("kind", [pa.float64(), pa.decimal128(38, 0), pa.decimal128(38, 10)])
def test_in_parquet(kind, tmp_path):
    pq.write_table(pa.table(table(pa.array(CODES).cast(kind))), tmp_path / "a.parquet")
    assert_file_has_the_codes(tmp_path / "a.parquet")


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize("spell", [float, "{}.0".format, lambda code: Decimal(f"{code}.00")])
def test_in_a_data_frame(spell, dtype):
    frame = pd.DataFrame(table(pd.Series(map(spell, CODES), dtype=dtype)))
    assert_file_has_the_codes(table_of("events", frame, ["category"]))


def test_on_a_topic():
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 10}
    with StandIn() as registry:
        records = [PAYMENT | {"category": float(code)} for code in CODES]
        for kind, spell in ("double", float), (decimal, Decimal):
            schema = avro_record("P", src="string", dst="string", time="long", category=kind)
            write = avro_writer(registry, schema)
            records += [write(PAYMENT | {"category": spell(code)}) for code in CODES]
        assert_categories(Reader(registry).decode(*records).rows, CODES * 3)


def test_other_text_stays_as_it_is():
    words = ["007", "007.0", "1.10", "5411.5", "5411.", "1.0.0", "v1.0", "1E5", "10", "+1.0"]
    assert_categories(Reader().decode(*(PAYMENT | {"category": w} for w in words)).rows, words)


def test_accounts_and_ids_keep_their_spelling_and_so_their_histories():
    rows = Reader().decode(PAYMENT | {"id": 1.0, "src": 17.0, "dst": "18.0"}).rows
    assert [*rows.ids, *rows.endpoints[0]] == ["1.0", "17.0", "18.0"]
