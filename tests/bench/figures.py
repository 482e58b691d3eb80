"""How the Python benchmarks take their options and print their figures."""

import argparse


def is_trial(description: str | None) -> bool:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--trial", action="store_true")
    trial: bool = parser.parse_args().trial
    if trial:
        print("A trial at small sizes: its figures say nothing about the targets.")
    return trial


def print_figure(what: str, figure: str) -> None:
    print(f"  {what:<44} {figure}", flush=True)


def print_time_ratio(ours: float, theirs: float) -> None:
    verdict = "met" if ours <= theirs else "MISSED"
    print_figure("time", f"{ours / theirs:.2f} times as long (target: at most 1; {verdict})")
