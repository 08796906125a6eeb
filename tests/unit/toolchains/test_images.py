import json

import pytest

from farm.config.fleet import Mirrors
from farm.config.tools import ImageSpec
from farm.errors import BadInput
from farm.toolchains.downloads import Downloads
from farm.toolchains.images.pulling import Puller
from tests.parts.images import layer, write_layout

LAYERS = [layer(("a", "1")), layer(("a", "2"))]


def pull(folder, arch="x86_64"):
    downloads = Downloads(folder=folder.with_name(f"{folder.name}-downloads"))
    bundle = Puller(ImageSpec(reference=str(folder)), Mirrors(), downloads, print).order(arch).resolve()
    return bundle, [downloads.path(archive).read_bytes() for archive in bundle.archives]


def test_each_architecture_gets_its_own_image_with_the_layers_in_order(tmp_path):
    write_layout(tmp_path / "both", LAYERS, architectures=["arm64", "amd64"])
    for arch, name in (("x86_64", "amd64"), ("aarch64", "arm64")):
        _, (config, *layers) = pull(tmp_path / "both", arch)
        assert (json.loads(config)["architecture"], layers) == (name, LAYERS)
    with pytest.raises(BadInput, match="for linux/arm64, linux/amd64, and the node is linux/ppc64le"):
        pull(tmp_path / "both", "ppc64le")


def test_the_same_layers_in_another_order_are_another_installation(tmp_path):
    write_layout(tmp_path / "one", LAYERS)
    write_layout(tmp_path / "other", LAYERS[::-1])
    assert pull(tmp_path / "one")[0].name != pull(tmp_path / "other")[0].name


def test_any_blob_that_is_changed_or_missing_is_refused(tmp_path):
    for number in range(4):
        for name, harm in {
            "damaged": lambda it: it.write_text("{}"),
            "lacks": lambda it: it.unlink(),
        }.items():
            write_layout(folder := tmp_path / f"{number}-{len(name)}", LAYERS)
            harm(sorted(folder.glob("blobs/sha256/*"))[number])
            with pytest.raises(BadInput, match=name):
                pull(folder)


def entry(digest):
    return {"digest": digest, "size": 1}


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("", "not one"),
        ("[" * 100_000, "not one"),
        (" " * (5 << 20), "larger than the limit"),
        ("{}", "holds no image"),
        (json.dumps({"manifests": [entry("sha256:../../index.json")]}), "not one: manifests.0.digest"),
        (json.dumps({"manifests": [entry("sha256:" + it * 64) for it in "ab"]}), "holds 2 images"),
    ],
    ids=range(6),
)
def test_a_bad_index_is_refused_with_the_images_name(tmp_path, index, cause):
    write_layout(tmp_path / "builder", LAYERS)
    (tmp_path / "builder/index.json").write_text(index)
    with pytest.raises(BadInput, match=cause) as refusal:
        pull(tmp_path / "builder")
    assert refusal.value.place == f"image {tmp_path}/builder"
