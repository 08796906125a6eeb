from tests.parts.cells import build


def test_rules_cuda_gets_the_caps_in_its_own_form(cell):
    assert build(cell("rules_cuda", "3fa9c1")).flags == (
        "--@rules_cuda//cuda:archs=compute_70:sm_70;compute_75:sm_75",
    )
