"""One sqlite3 file of any rosbag2 schema, with its write-ahead log. Nothing is ever written to or beside it."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from emplan_ros.logs.bags.index import Index, Record, Topic, merged

MAGIC = b"SQLite format 3\0"
DAMAGE = (sqlite3.DatabaseError,)
CURE = "sqlite3's `.recover` saves what is left"


def index(path: Path) -> Index:
    counts: Counter[int] = Counter()
    start_ns = end_ns = 0
    with _open(path) as (database, cut_off):
        listed = database.execute("SELECT id, name, type, serialization_format FROM topics").fetchall()
        with suppress(*(DAMAGE if cut_off else ())):
            for topic_id, end_ns in database.execute("SELECT topic_id, timestamp FROM messages NOT INDEXED"):
                start_ns = start_ns if counts else end_ns
                counts[topic_id] += 1
    topics = merged(Topic(name, kind, encoding, counts[topic_id]) for topic_id, name, kind, encoding in listed)
    return Index(topics, start_ns, end_ns, cut_off)


def records(path: Path, topics: Collection[str]) -> Iterator[Record]:
    with _open(path) as (database, cut_off), suppress(*(DAMAGE if cut_off else ())):
        names = {key: name for key, name in database.execute("SELECT id, name FROM topics") if name in topics}
        order = "id" if cut_off else "timestamp, id"  # the cut takes part of the index of timestamps with it
        wanted = ",".join("?" * len(names))
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({wanted}) ORDER BY {order}"
        for topic_id, arrival_ns, data in database.execute(query, list(names)):
            yield names[topic_id], arrival_ns, data


@contextmanager
def _open(path: Path) -> Iterator[tuple[sqlite3.Connection, bool]]:
    """The database, and whether the file is shorter than its header says."""
    path = path.resolve()
    # `immutable` ignores a log. Without locks, and exclusively, SQLite reads one with no -shm file beside it.
    log = path.with_name(f"{path.name}-wal")
    options = "mode=ro&vfs=unix-none" if log.exists() and log.stat().st_size else "immutable=1"
    with closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            database.execute("SELECT count(*) FROM sqlite_master")
            cut_off = False
        except sqlite3.DatabaseError:
            database.execute("PRAGMA writable_schema = ON")  # SQLite's switch for tolerating a short file
            cut_off = True
        yield database, cut_off
