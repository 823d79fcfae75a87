import re

from emplan_ros.sim.instructions import Intent, intent_of, wordings

LISTED = [(text, intent) for intent in Intent for split in ("train", "val", "test") for text in wordings(intent, split)]


def test_no_wording_is_listed_twice():
    letters = [re.sub("[^a-z]", "", text.lower()) for text, _ in LISTED]
    assert len(set(letters)) == len(letters) > 1000


def test_the_manuals_example_is_held_out():
    assert "overtake when you can" in wordings(Intent.OVERTAKE, "test")


def test_a_wording_is_looked_up_whatever_its_case_and_end_punctuation():
    assert all(intent_of(f" {text.upper()}!") is intent for text, intent in LISTED)
    assert intent_of("Don't overtake") is Intent.KEEP_LANE
    assert intent_of("fly to the moon") is None
