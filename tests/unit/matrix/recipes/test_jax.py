from tests.parts.cells import build


def test_jax_gets_the_caps_in_its_own_form(cell):
    (step,) = build(cell("jax", "jax-v0.6.0")).steps
    assert step.env["FARM_MATRIX_COMPUTE_CAP__SM_PTX"] == "sm_70,compute_75"
