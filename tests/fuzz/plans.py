"""Fuzzers of plan messages: valid ones with fields or bytes changed, and ones made from the
protocol's own definitions. None names a file or carries a function for Python to run."""

import datetime
import decimal

from google.protobuf.descriptor import FieldDescriptor as Field
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from tests.fuzz import seeds
from tests.fuzz.mutation import mutated
from tests.fuzz.sql import NAMES

LEFT_OUT = ("data_source", "user_defined", "python", "func", "extension", "origin", "ml_", "sql")
INTEGERS = [0, 1, -1, 2, 3, 10, 38, 39, 100, 2**15, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
REALS = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 1e-300, 1e30, float("inf"), float("nan")]
WORDS = [*NAMES, "", "*", "r.*", "r.u", "`.*`", "samples", "count", "50%", "int", "{}", "é"]


def frames(spark):
    """One or more for each kind of relation and expression."""
    rows, areas = spark.table("samples"), spark.table("areas")
    few, window = rows.select("i", "k", "x", "s", "b"), Window.partitionBy("b").orderBy("k")
    values = [1, 2.5, "a", b"b", decimal.Decimal("1.5"), datetime.date(2000, 1, 1), None, [1, 2]]
    values += [datetime.datetime(2000, 1, 1), datetime.timedelta(1)]
    local = [(1, "text that no view holds inline", [1.5], {"k": (2,)}), (None, None, None, None)]
    return [
        spark.createDataFrame(
            local, "n int, s string, a array<double>, m map<string,struct<f:int>>"
        ),
        spark.range(0, 9, 2, 3).repartition(2, "id").coalesce(1).hint("broadcast"),
        spark.range(9).repartitionByRange(2, "id").sortWithinPartitions("id").offset(1),
        spark.range(9).repartitionById(3, F.col("id").cast("int")).sample(True, 0.5, 1),
        spark.tvf.explode(F.array(F.lit(1))),
        rows.select(*map(F.lit, values)),
        rows.select(rows["i"].alias("o", metadata={"k": 1}), rows["*"], rows.colRegex("`[ab]`")),
        rows.select(rows.a[0], rows.r.withField("o", rows.i).dropFields("u"), rows.p["a"]),
        rows.select(F.transform("a", lambda e, at: e + at), F.posexplode_outer("v")),
        rows.select(rows.r.cast("struct<a:long,b:string>"), rows.m.try_cast("decimal(4,1)")),
        rows.select(F.sum("k").over(window.rangeBetween(-1, 2)), F.lag("s", 1).over(window)),
        rows.select(F.max("x").over(window.rowsBetween(-1, 1)), F.ntile(2).over(window)),
        rows.where(rows.k.isin(1, 2) | rows.s.like("a%")).orderBy(rows.x.desc_nulls_first()),
        rows.where(areas.where(F.col("rent") > F.col("i").outer()).exists()),
        rows.groupBy("b", F.window("t", "1 day", "12 hours")).agg(F.percentile("k", 0.5)),
        few.withColumn("k", F.when(few.b, 1).otherwise(2)).withColumnRenamed("i", "o").drop("x"),
        few.rollup("b", "k").agg(F.grouping_id(), F.countDistinct("s")),
        few.groupingSets([["b"], []], "b").count(),
        few.groupBy("b").pivot("k", [1, 2]).sum("i"),
        few.groupBy().pivot("s").count(),
        few.unpivot("s", ["i", "k"], "name", "value"),
        few.select("s", "i", "k").transpose(),
        few.join(few, "k", "full").toDF(*"abcdefghi").dropDuplicates(["a"]),
        few.alias("l").join(areas, few.i < areas.rent, "left"),
        few.lateralJoin(areas.where(F.col("rent") > F.col("k").outer())),
        few.unionByName(areas, allowMissingColumns=True).distinct(),
        few.exceptAll(few.limit(2)).intersect(few),
        few.to(spark.createDataFrame([], "k long, o string").schema),
        few.fillna({"i": 1, "s": "a"}).dropna(thresh=2).replace(1, 2),
        few.describe("i"),
        few.summary("25%", "max"),
        few.crosstab("k", "b"),
        few.freqItems(["k"], 0.4),
        few.sampleBy("k", {1: 0.5}, 3),
    ]


def seed_messages(spark):
    messages = [frame._plan.plan(spark.client) for frame in frames(spark)]
    rows = {"input": {"read": {"named_table": {"unparsed_identifier": "samples"}}}}
    shown, pair = {**rows, "num_rows": 3, "truncate": 5}, {**rows, "col1": "i", "col2": "x"}
    return [
        *messages,
        proto.Relation(show_string=shown),
        proto.Relation(html_string=shown),
        proto.Relation(tail={**rows, "limit": 2}),
        proto.Relation(corr=pair),
        proto.Relation(approx_quantile={**rows, "cols": ["x"], "probabilities": [0.5]}),
    ]


def changed_fields(random, known):
    message = proto.Relation()
    message.CopyFrom(random.choice(known))
    for _ in range(random.choice([1, 1, 2, 3])):
        part = random.choice(list(_parts(message)))
        given = [field for field, _ in part.ListFields() if _is_allowed(field)]
        donors = [it for it in _parts(random.choice(known)) if type(it) is type(part)]
        way = random.random()
        if way < 0.3 and donors:
            part.CopyFrom(random.choice(donors))
        elif way < 0.4 and given:
            part.ClearField(random.choice(given).name)
        elif fields := given if way < 0.8 else _fields(part):
            _set(random, part, random.choice(fields), 3, known)
    return message.SerializeToString()


def changed_bytes(random, known):
    """The first seed holds Arrow's format, which has the most to go wrong."""
    encoded = bytearray(random.choice([known[0], random.choice(known)]).SerializeToString())
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randrange(len(encoded))
        length = 1 if random.random() < 0.9 else random.randrange(9)
        encoded[at : at + length] = [random.choice([0, 1, 127, 128, 255, random.randrange(256)])]
    return bytes(encoded)


def made_from_definitions(random, known):
    message = proto.Relation()
    _fill(random, message, 6, known)
    return message.SerializeToString()


def _parts(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type and _is_allowed(field) and not _is_map(field):
            for inner in value if field.is_repeated else [value]:
                yield from _parts(inner)


def _is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def _is_allowed(field):
    is_call = field.name in ("unresolved_function", "function_name", "window_function", "function")
    return is_call or not any(word in field.name for word in LEFT_OUT)


def _fields(message):
    return [it for it in message.DESCRIPTOR.fields if _is_allowed(it) and not _is_map(it)]


def _fill(random, message, depth, known):
    """Below the top, most relations and expressions are valid ones, or little would get far."""
    if depth < 6 and random.random() < 0.75:
        donors = [it for it in _parts(random.choice(known)) if type(it) is type(message)]
        if donors:
            message.CopyFrom(random.choice(donors))
            return
    message.SetInParent()
    fields = _fields(message) if depth > 0 else []
    random.shuffle(fields)
    for field in fields:
        choice = field.containing_oneof
        if random.random() < 0.9 and not (choice and message.WhichOneof(choice.name)):
            _set(random, message, field, depth - 1, known)


def _set(random, message, field, depth, known):
    if _is_map(field):
        return
    held = getattr(message, field.name)
    if field.message_type:
        for _ in range(random.randrange(3) if field.is_repeated else 1):
            _fill(random, held.add() if field.is_repeated else held, depth, known)
    elif field.is_repeated:
        del held[random.randrange(len(held) + 1) :]
        held.extend(_scalar(random, field) for _ in range(random.randrange(4)))
    else:
        setattr(message, field.name, _scalar(random, field))


def _scalar(random, field):
    match field.cpp_type:
        case Field.CPPTYPE_BOOL:
            return random.random() < 0.5
        case Field.CPPTYPE_ENUM:
            return random.randrange(len(field.enum_type.values) + 1)
        case Field.CPPTYPE_DOUBLE | Field.CPPTYPE_FLOAT:
            return random.choice(REALS)
        case Field.CPPTYPE_INT64:
            return random.choice(INTEGERS)
        case Field.CPPTYPE_INT32:
            return random.choice(INTEGERS[:-2])
        case Field.CPPTYPE_UINT32 | Field.CPPTYPE_UINT64:
            return abs(random.choice(INTEGERS[:-2]))
    text = random.choice(seeds.functions() if field.name == "function_name" else WORDS)
    if random.random() < 0.15:
        text = mutated(random, text, WORDS)
    return text.encode() if field.type == Field.TYPE_BYTES else text
