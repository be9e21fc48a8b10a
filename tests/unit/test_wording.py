from yarnline.alerts.rule import rule_types
from yarnline.web import wording
from yarnmodel.causes import CAUSES


def test_every_cause_and_rule_has_plain_words():
    assert (wording.CAUSES.keys(), wording.RULES.keys()) == (CAUSES.keys(), rule_types().keys())
