def test_addons_keeps_its_caps_in_every_key_and_takes_tensorflow_from_pypi(cell):
    alone = cell("tensorflow-addons", "v0.12.1")
    assert "tensorflow==2.4.*" in alone.needs.packages
    assert not alone.affects


def test_addons_is_imported_beside_the_tensorflow_that_it_was_built_against(cell):
    addons = cell("tensorflow-addons", "v0.15.0")
    assert (addons.verify.wheels, addons.verify.packages) == (True, ("tensorflow",))
    assert {"tensorflow==2.7.*", "protobuf<3.21", "numpy<2"} <= set(addons.needs.packages)
