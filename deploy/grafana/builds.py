"""Are builds getting slower, since which commit, and what costs most?"""

from deploy.grafana.panels import Panel, figure, graph, ranking
from deploy.grafana.queries import BUILD, CELL, FAILED, MATRIX, PASSED, total


def panels() -> list[Panel]:
    matrix_time = f"max by (matrix) (farm_matrix_duration_seconds{{{MATRIX}}})"
    commits = f"max by (matrix, commit) (farm_matrix_source_info{{{MATRIX}}})"
    passed_time = f"farm_cell_duration_seconds{{{BUILD}, {PASSED}}}"
    return [
        figure(
            "Latest run",
            "s",
            f"max({matrix_time})",
            "The latest passed run; of several matrices, the longest.",
        ),
        figure(
            "Since the last success",
            "s",
            f"time() - min(max by (matrix) (farm_matrix_last_success_timestamp_seconds{{{MATRIX}}}))",
            "Of several matrices, the one that has gone longest without passing.",
        ),
        figure("Cells passed", "none", f"round({total('cell_builds_total', CELL, PASSED)})", "On any node."),
        figure("Cells failed", "none", f"round({total('cell_builds_total', CELL, FAILED)})", "On any node."),
        figure(
            "Retries", "none", f"round({total('cell_retries_total', CELL)})", "After faults of the fleet."
        ),
        figure(
            "Compiling saved",
            "s",
            f"{total('cell_saved_seconds_total', CELL)} + {total('cell_compiles_saved_seconds_total', CELL)}",
            "What the cached actions and the shared compiles once took.",
        ),
        graph(
            "Run time, by commit",
            "s",
            {"{{matrix}} {{commit}}": f"{commits} * on (matrix) group_left () {matrix_time}"},
            "The colour changes with the commit, so a step up names the commit that made it.",
        ),
        graph(
            "Cell time",
            "s",
            {"{{matrix}} {{cell}}": f"max by (matrix, cell) ({passed_time})"},
            "Each cell's latest build, if it passed.",
        ),
        ranking(
            "Costliest cells",
            "s",
            total("cell_build_seconds_total", CELL, by="matrix, cell"),
            "{{matrix}} {{cell}}",
            "All their builds in the time range.",
        ),
        ranking(
            "Mean cell time, by $axis",
            "s",
            f"avg by ($axis) ({passed_time})",
            "{{$axis}}",
            "The latest passed builds.",
        ),
        ranking(
            "Costliest targets",
            "s",
            f"max by (matrix, target) (farm_target_compile_seconds{{{MATRIX}}})",
            "{{matrix}} {{target}}",
            "Compile time over all cells, in the latest run that compiled anything.",
        ),
        graph(
            "Where the time goes",
            "s",
            {"{{step}}": f"sum by (step) (farm_cell_step_duration_seconds{{{BUILD}}})"},
            "The steps of each cell's latest build, added up.",
            stacked=True,
        ),
        graph(
            "Critical path",
            "s",
            {"{{matrix}}": f"max by (matrix) (farm_cell_critical_path_seconds{{{BUILD}}})"},
            "The longest of any cell. More nodes cannot make a run shorter than this.",
        ),
        graph(
            "Actions",
            "short",
            {"{{result}}": f"sum by (result) (farm_cell_latest_actions{{{BUILD}}})"},
            "In each cell's latest build. A run that is slower with more executed has lost its cache hits.",
            stacked=True,
        ),
        ranking(
            "Compiles",
            "short",
            f"round({total('cell_compiles_total', CELL, by='result')})",
            "{{result}}",
            "Inside the executed actions. `farm why` says why one was run and not shared.",
        ),
        graph(
            "Artifact size",
            "bytes",
            {"{{matrix}} {{cell}}": f"max by (matrix, cell) (farm_cell_artifact_bytes{{{BUILD}}})"},
            "All the artifacts of each cell's latest build.",
        ),
    ]
