import pytest

from jupyter_kerneldoctor.monitor.rescue.origins import Origins
from jupyter_kerneldoctor.monitor.state.cell_log import Run


def origins(*cells):
    """A cell is its source, or its source with the fields in which its run differs."""
    cells = [(cell, {}) if isinstance(cell, str) else cell for cell in cells]
    return Origins(
        [Run(0, source, n, **{"end": 1, **fields}) for n, (source, fields) in enumerate(cells, 1)]
    )


def listed(*cells):
    return [cell.execution_count for cell in origins(*cells).cells(["db"], True)]


@pytest.mark.parametrize(
    ("source", "makes_it"),
    [
        ("db = connect()", True),
        ("a, (b, db) = c = three()", True),
        ("db: Link = connect()", True),
        ("%%time\nif True:\n    db = 1", True),
        ("with connect() as db:\n    pass", True),
        ("for n, db in pairs: pass", True),
        ("from links import main as db", True),
        ("async def db(): pass", True),
        ("class A:\n    x = 1\ndb = A()", True),
        ("if (db := connect()): pass", True),
        ("db = await connect()", True),
        ("db = connect() syntax of the future", True),
        ("rows = read(db=db)", False),
        ("db.timeout = db['a'] = 1", False),
        ("table[db] = other.db = 1", False),
        ("db == 1  # db = 2", False),
        ("def f(db=1):\n    db = 2", False),
        ("for row in db: pass", False),
    ],
)
def test_whether_a_cell_made_a_name(source, makes_it):
    assert bool(origins(source).maker("db")) is makes_it


def test_the_last_to_set_it_made_it_unless_it_killed_the_kernel():
    found = origins("db = 1", "db = 2", "db = 3", ("db = 3", {"end": None}))
    assert found.maker("db").execution_count == 2


@pytest.mark.parametrize(
    "source",
    [
        "db += more",
        "db['a'] = 1",
        "db.options.timeout += 1",
        "del db['a']",
        "db.execute('insert')",
        "rows = db.cursor().execute('insert').fetchall()",
        "db['a'].tables[0].clear()",
        "db.info('saved')",
        "fill(db)",
        "count = frame.to_sql('t', con=db)",
        "Thread(target=fill, args=(db,)).start()",
        "print('row', file=db)",
        "print(next(db))",
        "print(*db)",
        "first, second = db",
        "with db: pass",
        "with db as other: pass",
        "for row in db: pass",
        "for db in links: pass",
        "rows = [row for row in db]",
        "while True:\n    if ready: db.commit()",
        "await db",
        "@db.on_commit\ndef note(): pass",
        "db = wrap(db)",
        "if again: db = connect()",
        "%time db.commit()",
        "%timeit db.commit()",
        "%%capture\ndb.commit()",
        "%%R -o db\nx <- 1",
        "exec('db.commit()')",
        "db.commit() syntax of the future",
    ],
)
def test_a_cell_that_may_have_changed_it_is_listed_after_its_maker(source):
    assert listed("db = connect()", "other = 1", source) == [1, 3]


@pytest.mark.parametrize(
    "source",
    [
        "db",
        "print(db, len(db), db.name)",
        "size = db.size + 1",
        "other.db.commit()  # db.commit()",
        "table[db] = 'db'",
        "def save(): db.commit()",
        "save = lambda: db.commit()",
        "def own(db): db.commit()\nown(1)",
        "def own():\n    db = connect()\n    db.commit()\nown()",
        "%%bash\nls",
        "%run other.py",
        ("db.commit(", {"failed": True}),
    ],
)
def test_a_cell_that_left_it_alone_is_not_listed(source):
    assert listed("db = connect()", source) == [1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["def start():\n    global db\n    db = connect()", "start()"], [2]),
        (["def save(): db.commit()", "db = 1", "n = save()", "n.round()"], [2, 3]),
        (["def a(): b()", "def b(): a(); db.x = 1", "db = 1", "list(map(a, rows))"], [3, 4]),
        (["db = 1", "save = lambda: db.commit()", "also = save", "also()"], [1, 4]),
        (["class A:\n    def save(self): db.commit()", "a = A()", "db = 1", "a.save()"], [3, 4]),
        (["db = 1", "def save(): db.commit()", "def save(): pass", "save()"], [1]),
        (["first = 1", "first.fill()", "db = first", "first.commit()"], [1, 2, 3, 4]),
        (["db = 1", "same = db", "same = 2", "same.commit()"], [1, 2]),
        (["%run setup.py", "%%bash\nls"], [1]),
        (["from setup import *", "db.commit()"], [1, 2]),
        (["import db", "rows = db.read()", "db.timeout = 1"], [1, 3]),
    ],
)
def test_functions_other_names_and_scripts_are_followed(cells, expected):
    assert listed(*cells) == expected


@pytest.mark.parametrize(
    ("again", "expected"),
    [
        ("db = connect()", [3]),
        ("with connect() as db: pass", [3]),
        (("fail()\ndb = connect()", {"failed": True}), [1, 2, 3]),
        (("crash()\ndb = connect()", {"end": None}), [1, 2, 3]),
        ("other = (db := 1) if again else 2", [1, 2, 3]),
    ],
)
def test_the_cells_behind_an_earlier_value_go_only_if_it_was_surely_replaced(again, expected):
    assert listed("db = connect()", "db.commit()", again) == expected


def test_each_run_is_listed_in_order_but_repeats_in_a_row_once():
    assert listed("db = 1", "db.a()", "db.a()", "db.b()", "db.a()") == [1, 3, 4, 5]


def test_an_entry_names_its_variables_and_quotes_its_line_if_source_may_be_stored():
    found = origins("x = 1\nfor n in rows:\n    log.write(n)\ndb = 1", ("db.a()", {"end": None}))
    assert [(c.names, c.code, c.finished) for c in found.cells(["log", "db"], True)] == [
        (("db", "log"), "log.write(n)", True),
        (("db",), "db.a()", False),
    ]
    assert [cell.code for cell in found.cells(["log", "db"], False)] == [None, None]


def test_code_that_is_too_deep_to_parse_is_still_read():
    assert listed("db = 1" + "+1" * 30_000, "db.a(" + "(" * 300 + ")" * 301) == [1, 2]
