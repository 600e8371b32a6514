"""Each spelling of an event, a branch filter, and a mapping."""

from pathlib import Path

TEXTS = [
    "cycles:uP",
    "r20c4:upp",
    "cpu/event=0x1c4,period=1009,name=x/pu",
    "cpu_core/mem-loads,ldlat=30/",
    "L1-dcache-load-misses:u",
    "any,u,save_type",
    "5000-6000 r-xp 00001000 fe:01 1234    /a b\\012c (deleted)",
]


def write(directory: Path) -> None:
    for number, text in enumerate(TEXTS):
        (directory / str(number)).write_text(text)
