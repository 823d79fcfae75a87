import shutil
import sqlite3

import numpy as np
import pytest
import yaml
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from emplan_ros.core.errors import InputError
from emplan_ros.logs.bags.reader import Bag, find_bags
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.factory import bag_factory

STRING = "std_msgs/msg/String"
STEP_NS = 10**7


def text(number):
    return f"{number} " + np.random.default_rng(number).bytes(400).hex()


def cdr(number):
    return bytes(typestore().serialize_cdr(typestore().types[STRING](text(number)), STRING))


def numbers(bag):
    texts = [message.data for _, _, message in bag.messages(["/count"])]
    assert texts == [text(int(each.split()[0])) for each in texts]
    return [int(each.split()[0]) for each in texts]


def write_mcap(path, counted, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    with path.open("wb") as file:
        writer = McapWriter(file, **{"chunk_size": 4096, **options})
        writer.start("ros2")
        channel = writer.register_channel("/count", "cdr", writer.register_schema(STRING, "", b""))
        for number in counted:
            writer.add_message(channel, number * STEP_NS, cdr(number), 0)
        writer.finish()
    return path


def write_sqlite(path, counted, journal="DELETE"):
    """Humble's schema, which has no type definitions. The database is left open."""
    path.parent.mkdir(exist_ok=True, parents=True)
    database = sqlite3.connect(path)
    database.executescript(f"""
        PRAGMA journal_mode = {journal};
        CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format, offered_qos_profiles);
        CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);
        CREATE INDEX timestamp_idx ON messages (timestamp ASC);
        INSERT INTO topics VALUES (1, '/count', '{STRING}', 'cdr', ''), (2, '/own', 'acme/msg/Own', 'cdr', '');
        INSERT INTO messages VALUES (NULL, 2, {counted[0] * STEP_NS}, x'00010000ff');
        PRAGMA wal_checkpoint(TRUNCATE);
    """)
    database.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", [(n * STEP_NS, cdr(n)) for n in counted])
    database.commit()
    return database


def write(path, counted):
    if path.suffix == ".mcap":
        return write_mcap(path, counted)
    write_sqlite(path, counted).close()
    return path


def write_metadata(folder, names, count):
    information = {"relative_file_paths": names, "message_count": count}
    (folder / "metadata.yaml").write_text(yaml.safe_dump({"rosbag2_bagfile_information": information}))


def cut(path, share=0.7):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize("suffix", ["mcap", "db3"])
def test_split_files_without_metadata_under_an_awkward_path(tmp_path, suffix):
    folder = tmp_path / "run #1 é?%20"
    for part in range(12):
        write(folder / f"run_{part}.{suffix}", range(3 * part, 3 * part + 3))
    assert numbers(Bag.open(folder)) == list(range(36))
    assert numbers(Bag.open(folder / f"run_1.{suffix}")) == [3, 4, 5]


@pytest.mark.parametrize("with_metadata", [False, True])
def test_split_files_that_are_named_by_number_first_and_then_by_date(tmp_path, with_metadata):
    names = [f"{part}_run_2026_05_30-17_{part:02}_00.mcap" for part in range(12)]
    for part, name in enumerate(names):
        write(tmp_path / name, range(3 * part, 3 * part + 3))
    if with_metadata:
        write_metadata(tmp_path, names, 36)
    assert numbers(Bag.open(tmp_path)) == list(range(36))


def test_the_dated_parts_of_two_ros1_recordings_in_one_folder(tmp_path):
    noetic = get_typestore(Stores.ROS1_NOETIC)
    for name, number in {"10-00-00_0": 0, "10-00-01_1": 1, "11-00-00_0": 5000, "11-00-01_1": 5001}.items():
        with rosbag1.Writer(tmp_path / f"van_2020-01-31-{name}.bag") as writer:
            data = noetic.serialize_ros1(noetic.types[STRING](text(number)), STRING)
            writer.write(writer.add_connection("/count", STRING, typestore=noetic), number * STEP_NS, data)
    assert [numbers(bag) for bag in find_bags(tmp_path)] == [[0, 1], [5000, 5001]]


@pytest.mark.parametrize("suffix", ["mcap", "db3"])
def test_messages_come_in_order_of_arrival(tmp_path, suffix):
    shuffled = np.random.default_rng(0).permutation(60).tolist()
    assert numbers(Bag.open(write(tmp_path / f"a.{suffix}", shuffled))) == list(range(60))


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": CompressionType.NONE}, {"compression": CompressionType.LZ4}, {"use_chunking": False}],
)
@pytest.mark.parametrize("share", [0.41, 0.55, 0.7])
def test_a_cut_off_mcap_is_read_up_to_the_cut(tmp_path, options, share):
    path = write_mcap(tmp_path / "a.mcap", range(200), **options)
    assert numbers(Bag.open(path)) == list(range(200))
    cut(path, share)
    bag = Bag.open(path)
    assert numbers(bag) == list(range(bag.topics["/count"].count))
    assert 200 * share - 10 < bag.topics["/count"].count < 200
    assert "cut off" in bag.notes[0]


def test_a_cut_off_database_is_read_up_to_the_cut(tmp_path):
    cut(write(tmp_path / "a.db3", range(600)))
    bag = Bag.open(tmp_path)
    read = numbers(bag)
    assert read == list(range(len(read)))
    assert 400 < len(read) < 430
    assert "cut off" in bag.notes[0]


def test_a_leftover_write_ahead_log_is_read_and_left_alone(tmp_path):
    database = write_sqlite(tmp_path / "live" / "a.db3", range(50), journal="WAL")
    crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed", ignore=shutil.ignore_patterns("*-shm"))
    database.close()
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert numbers(Bag.open(crashed)) == list(range(50))
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_the_files_win_over_metadata_that_disagrees(tmp_path):
    write(tmp_path / "a_0.mcap", range(5))
    write(tmp_path / "a_2.mcap", range(10, 15))
    (tmp_path / "a_3.mcap").touch()
    write(tmp_path / "unrelated.mcap", range(3))
    write_metadata(tmp_path, ["old/a_0.mcap", "a_1.mcap"], 99)
    bag = Bag.open(tmp_path / "metadata.yaml")
    assert numbers(bag) == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]
    assert bag.notes == [
        "a_3.mcap is cut off, and was read up to the cut",
        "metadata.yaml lists a_1.mcap, which is missing",
        "metadata.yaml counts 99 messages, and the files hold 10",
    ]


@pytest.mark.parametrize("metadata", [b"", b"\0\0\xff", b"rosbag2_bagfile_information: [", b"- 1"])
def test_unreadable_metadata_is_ignored(tmp_path, metadata):
    write(tmp_path / "a.db3", range(3))
    (tmp_path / "metadata.yaml").write_bytes(metadata)
    assert numbers(Bag.open(tmp_path)) == [0, 1, 2]


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
@pytest.mark.parametrize("storage", list(rosbag2.StoragePlugin))
def test_compressed_bags_need_no_metadata(tmp_path, mode, storage):
    writer = rosbag2.Writer(tmp_path / "a", version=8, storage_plugin=storage)
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/count", STRING, typestore=typestore())
        for number in range(5):
            writer.write(connection, number, cdr(number))
    (tmp_path / "a" / "metadata.yaml").unlink()
    assert numbers(Bag.open(tmp_path / "a")) == list(range(5))


def test_a_file_beside_its_compressed_copy_is_read_once(tmp_path):
    path = write(tmp_path / "a_0.db3", range(5))
    (tmp_path / "a_0.db3.zstd").write_bytes(zstandard.compress(path.read_bytes()))
    assert numbers(Bag.open(tmp_path)) == list(range(5))


def test_ros1_messages_come_as_ros2_messages(tmp_path):
    noetic, kind = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/CameraInfo"
    new = bag_factory(noetic)
    info = new("sensor_msgs/CameraInfo", header=new("std_msgs/Header", seq=7, frame_id="lens"), K=np.arange(9), D=[0.5])
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        writer.write(writer.add_connection("/info", kind, typestore=noetic), 5, noetic.serialize_ros1(info, kind))
    [(topic, arrival_ns, read)] = Bag.open(tmp_path).messages(["/info"])
    assert (topic, arrival_ns, read.header.frame_id) == ("/info", 5, "lens")
    assert (read.k.tolist(), read.d.tolist()) == (list(range(9)), [0.5])
    cut(tmp_path / "a.bag")
    with pytest.raises(InputError, match="rosbag reindex"):
        Bag.open(tmp_path).topics  # noqa: B018


def test_a_folder_of_bags(tmp_path):
    write(tmp_path / "monday" / "first" / "first_0.db3", range(3))
    write(tmp_path / "monday" / "first" / "first_1.db3", range(3, 6))
    write(tmp_path / "drive_1.mcap", range(3))
    write(tmp_path / "drive_2.mcap", range(5000, 5003))
    assert [numbers(bag) for bag in find_bags(tmp_path)] == [[0, 1, 2], [5000, 5001, 5002], list(range(6))]
    with pytest.raises(InputError, match="holds 3 bags"):
        Bag.open(tmp_path)


def test_what_is_no_bag_is_refused_with_the_cause(tmp_path):
    for path, cause in [(tmp_path / "absent", "no such bag"), (tmp_path, r"holds no \.mcap")]:
        with pytest.raises(InputError, match=cause):
            Bag.open(path)
    (tmp_path / "text.mcap").write_text("hello")
    with pytest.raises(InputError, match=r"text\.mcap: not an MCAP"):
        numbers(Bag.open(tmp_path))


def test_damage_within_a_whole_file_is_refused(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", range(100), compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(text(50).encode(), text(51).encode()))
    with pytest.raises(InputError, match=r"a\.mcap: damaged \(crc.*mcap recover"):
        numbers(Bag.open(path))


def test_a_damaged_message_costs_only_itself(tmp_path):
    database = write_sqlite(tmp_path / "a.db3", range(5))
    database.executescript(f"UPDATE messages SET data = substr(data, 1, 20) WHERE timestamp = {2 * STEP_NS}")
    bag = Bag.open(tmp_path)
    assert numbers(bag) == [0, 1, 3, 4]
    assert bag.notes == ["/count: damaged messages were skipped: 1"]
    database.executescript("UPDATE messages SET data = substr(data, 1, 3)")
    database.close()
    with pytest.raises(InputError, match="/count are damaged"):
        numbers(bag)


def test_written_bags_open_in_another_reader_and_survive_an_interruption(tmp_path):
    with pytest.raises(KeyboardInterrupt), BagWriter(tmp_path / "a") as writer:
        writer.write("/tf_static", 1, typestore().types["tf2_msgs/msg/TFMessage"]([]))
        writer.write_cdr("/count", STRING, 2, cdr(0))
        raise KeyboardInterrupt
    with rosbag2.Reader(tmp_path / "a") as reader:
        read = [(c.topic, c.ext.offered_qos_profiles[0].durability.name, ns) for c, ns, _ in reader.messages()]
    assert read == [("/tf_static", "TRANSIENT_LOCAL", 1), ("/count", "VOLATILE", 2)]
    with pytest.raises(InputError, match="never overwritten"):
        BagWriter(tmp_path / "a")


def test_other_peoples_bags_are_read_in_full(shared):
    folders = sorted(shared("data/other_bags").glob("rosbag2_*"))
    assert folders
    for folder in folders:
        bag = Bag.open(folder)
        promised = yaml.safe_load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
        assert sum(1 for _ in bag.records(bag.topics)) == promised["message_count"], folder
        assert not bag.notes
    turtlebot = Bag.open(shared("data/other_bags/evo_nav2_turtlebot.mcap"))
    assert sum(1 for _ in turtlebot.messages(["/odom"])) == 2639
