from pathlib import Path

from emplan_ros.nodes.environment import large_message_environment


def test_the_users_own_settings_win():
    assert large_message_environment(Path("big.xml"), {})["FASTRTPS_DEFAULT_PROFILES_FILE"] == "big.xml"
    own = {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA", "MALLOC_TRIM_THRESHOLD_": "1"}
    assert list(large_message_environment(Path("big.xml"), own)) == ["MALLOC_MMAP_THRESHOLD_"]
