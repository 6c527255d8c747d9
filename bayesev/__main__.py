"""The start of the `bayesev` command."""

import gc


def run() -> None:
    # Importing and compiling make millions of lasting objects, which the collector need not search.
    gc.set_threshold(1_000_000)
    from bayesev.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
