import os

import pytest

from farm.toolchains.sources.local_packages import content_of


@pytest.mark.parametrize("form", ["{}", "{}[gpu]", "tool @ file://{}", "file://{} ; python_version > '3'"])
def test_a_local_package_is_known_by_all_its_content_and_not_by_dates(tmp_path, form):
    module = tmp_path / "linked" / "build" / "steps.py"
    module.parent.mkdir(parents=True)
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "tool").symlink_to("../linked")
    (tmp_path / "package" / "loop").symlink_to(".")

    def content(text, date):
        module.write_text(text)
        os.utime(module, (date, date))
        return content_of(form.format(tmp_path / "package"))

    assert content("1", date=1) == content("1", date=2) != content("2", date=2)


def test_a_package_from_an_index_or_a_url_has_no_content():
    assert {content_of(it) for it in ("numpy<2", "a @ https://host/a.whl", "git+file:///a")} == {None}
