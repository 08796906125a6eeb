import pytest


@pytest.fixture
def cell(plan):
    def cell(recipe, ref, more="", axes="compute_cap: '7.0,7.5'"):
        source = f"source: {{git: 'https://example.com/a', ref: {ref}}}"
        return plan(f"recipe: {recipe}\n{source}\nmatrix: {{{axes}}}\n{more}").cells[0]

    return cell
