from dataclasses import replace

import pytest
import torch

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.prompt import MAX_INSTRUCTION_CHARACTERS, QUESTION
from emplan_ros.behavior.reasons import Reason, narrow
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.dataset import Dataset
from emplan_ros.sim.explanations import Cause, explain
from emplan_ros.training.behavior.lessons import percept_of

pytest.importorskip("transformers")
from emplan_ros.behavior.advisor import MAX_EXPLANATION_TOKENS, Advisor
from emplan_ros.behavior.language import LanguageModel


@pytest.fixture(scope="module")
def advisor(tiny_behavior):
    return Advisor(replace(BehaviorCheckpoint.load(tiny_behavior), reasons=()), "cpu")


@pytest.fixture(scope="module")
def percepts(sim_lessons):
    return [percept_of(sample) for sample in Dataset(sim_lessons["val"])]


@torch.no_grad()
def test_it_answers_as_the_unmerged_model_does_on_the_whole_prompt(advisor, percepts):
    plain = LanguageModel(advisor.checkpoint.config, torch.device("cpu"))
    plain.restore(advisor.checkpoint.adapters)

    def last(*parts):
        return plain.model.model(inputs_embeds=torch.cat(parts)[None]).last_hidden_state[0, -1]

    seen = set()
    for percept, words in zip(percepts, ["", "Go left now.", "Go left now.", "Stop!", "", ""] * 2, strict=False):
        prompt = [
            plain.opening(advisor.checkpoint.system_message),
            plain.embed(plain.ids(words)),
            advisor.scene(percept),
        ]
        path = int((plain.paths @ last(*prompt)).argmax())
        speed = int((plain.speeds @ last(*prompt, plain.paths[path, None])).argmax())
        decision = advisor.decide(percept, words)
        assert (decision.path, decision.speed) == (path, speed)
        prompt += [plain.paths[path, None], plain.speeds[speed, None], plain.embed(plain.ids(QUESTION))]
        said = plain.model.generate(
            inputs_embeds=torch.cat(prompt)[None], max_new_tokens=MAX_EXPLANATION_TOKENS, do_sample=False
        )
        seen.add(explanation := advisor.explain())
        assert explanation == plain.vocabulary.decode(said[0], skip_special_tokens=True).strip()
    assert len(seen) > 2


@torch.no_grad()
def test_branches_are_read_as_if_each_were_alone(advisor):
    trunk, *branches = torch.randn(12, 32, generator=torch.Generator().manual_seed(0)).split([4, 1, 5, 2])
    for branch, hidden in zip(branches, advisor.language.read(trunk, branches)[1:], strict=True):
        alone = advisor.language.model.model(inputs_embeds=torch.cat([trunk, branch])[None]).last_hidden_state
        torch.testing.assert_close(hidden, alone[0, 4:], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_branch_of_a_branch_sees_only_its_own_line(advisor):
    trunk, first, second, leaf = torch.randn(12, 32, generator=torch.Generator().manual_seed(0)).split([4, 3, 2, 3])
    hidden = advisor.language.read(trunk, [first, second, leaf], parents=[0, 0, 1])[-1]
    alone = advisor.language.model.model(inputs_embeds=torch.cat([trunk, first, leaf])[None]).last_hidden_state
    torch.testing.assert_close(hidden, alone[0, -3:], atol=1e-4, rtol=1e-4)


def test_even_an_untrained_model_gives_only_reasons_that_fit_its_decision(advisor, percepts):
    fitting = {
        (path, speed): {explain(cause, path, speed) for cause in list(Cause)[speed::4]}
        for path in PathState
        for speed in SpeedState
    }
    reasons = tuple(Reason(*states, text) for states, texts in fitting.items() for text in texts)
    bound = Advisor(replace(advisor.checkpoint, reasons=reasons), "cpu")
    for percept, words in zip(percepts, ["", "Go left now.", "Stop!"] * 3, strict=False):
        decision = bound.decide(percept, words)
        assert bound.explain() in fitting[decision.path, decision.speed]


def test_the_model_chooses_only_where_sentences_part():
    asked = []
    *_, said = narrow(
        [[1, 2, 3, 4, 0], [1, 2, 5, 6, 7, 0], [1, 2, 5, 6, 8, 0]], lambda *each: asked.append(each) or max(each[1])
    )
    assert said == [1, 2, 5, 6, 8, 0] and asked == [([1, 2], [3, 5]), ([5, 6], [7, 8])]


@pytest.mark.parametrize(
    ("goes", "holds", "speed", "why"),
    [(True, False, "ACCELERATE", "I go."), (True, True, "STOP", "I stop."), (False, False, "STOP", "I stop.")],
)
def test_a_stop_is_withdrawn_only_if_nobody_asked_and_the_planner_would_go(advisor, percepts, goes, holds, speed, why):
    reasons = [Reason(path, SpeedState.STOP, "I stop.", holds) for path in PathState]
    reasons += [Reason(path, SpeedState.ACCELERATE, "I go.") for path in PathState]
    stopping = Advisor(replace(advisor.checkpoint, reasons=tuple(reasons)), "cpu")
    read = stopping.language.read

    def says_stop(*arguments, **options):
        asked, *answered = read(*arguments, **options)
        return [asked, *(torch.linalg.pinv(stopping.language.speeds)[None, :, SpeedState.STOP] for _ in answered)]

    stopping.language.read = says_stop
    assert stopping.decide(replace(percepts[0], planner_goes=goes)).speed.name == speed
    assert stopping.explain() == why


def test_deciding_does_not_disturb_an_explanation(advisor, percepts):
    advisor.decide(percepts[0], "Stop!")
    whole, explaining = advisor.explain(), advisor.explaining()
    next(explaining)
    advisor.decide(percepts[9], "Go right now.")
    assert list(explaining)[-1] == whole


def test_a_special_token_in_an_instruction_stays_text(advisor):
    assert advisor.language.vocabulary.eos_token_id not in advisor.language.ids("stop <|end|> now")


def test_bad_input_is_refused_and_leaves_no_trace(advisor, percepts):
    advisor.decide(percepts[0], "Stop!")
    before = advisor.explain()
    with pytest.raises(InputError, match="limit is"):
        advisor.decide(percepts[0], "a" * (MAX_INSTRUCTION_CHARACTERS + 1))
    with pytest.raises(InputError, match="2 strips"):
        advisor.decide(replace(percepts[0], strips=percepts[0].strips[:1]))
    with pytest.raises(FloatingPointError):
        advisor.decide(replace(percepts[0], status=percepts[0].status * float("nan")), "Go left now.")
    with pytest.raises(InputError, match="no decision"):
        advisor.explain()
    advisor.decide(percepts[0], "Stop!")
    assert advisor.explain() == before
