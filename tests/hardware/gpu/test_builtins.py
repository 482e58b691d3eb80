"""Every built-in against PyTorch, at full size. A rehearsal takes each case's small size."""

from types import SimpleNamespace

import cases
import machine
import pytest
import references

CASES = cases.read_cases(small=machine.REHEARSAL)


@pytest.mark.slow
def test_all_compile(runtime):
    cases.prewarm(runtime, CASES)


@pytest.mark.parametrize("case", CASES, ids=cases.title)
def test_agrees_with_pytorch(runtime, case):
    name, given = case
    values, tensors = cases.make_call(runtime, case)
    template = runtime.template(name)
    changed = [key for key in tensors if template.info.args[key].access == "inout"]
    before = SimpleNamespace(**{key: tensors[key].clone() for key in changed})
    template(**tensors, **given)
    getattr(references, name)(values, SimpleNamespace(**tensors), before)
