"""The words around the scene's tokens. A checkpoint keeps the system message that it was trained with.

system message, instruction, scene tokens -> path state, speed state; QUESTION -> explanation
"""

from emplan_ros.core.errors import InputError

SYSTEM_MESSAGE = """\
You drive a car. From the passenger's words and the scene, choose a path state and a speed state.
Rules: stop at red lights. Give way to people and ambulances. Change only into a free lane that goes your way, \
and not at a junction. Keep the speed limit. Refuse what is unsafe.
Path: follow the lane; change left or right and stay; borrow the left or right lane to pass and return.
Speed: keep, accelerate, decelerate or stop.
Passenger:"""
QUESTION = "Why?"
MAX_INSTRUCTION_CHARACTERS = 500


def check_instruction(text: str) -> str:
    """The instruction on one line."""
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise InputError(
            f"The instruction has {len(text)} characters, and the limit is {MAX_INSTRUCTION_CHARACTERS}. Shorten it."
        )
    if any("\ud800" <= character <= "\udfff" for character in text):  # Python's stand-ins for undecodable bytes
        raise InputError("The instruction is not UTF-8. Type it in a terminal that is set to UTF-8.")
    return " ".join(text.split())
