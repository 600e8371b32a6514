"""Objects, text, big and real numbers, and exceptions, until it is ended."""

import itertools
import json
import math
import re


class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def distance(self):
        return math.hypot(self.x, self.y)


for turn in itertools.count():
    points = [Point(math.sin(turn + i), i / 7) for i in range(50)]
    text = json.dumps({f"p{i}": round(point.distance(), 5) for i, point in enumerate(points)})
    values = sorted(json.loads(text).items(), key=lambda item: -item[1])
    digits = "".join(re.findall(r"\d\.(\d+)", text))
    try:
        result = pow(int(digits), 17, 10**60 + 7) // (turn % 5)
    except ZeroDivisionError as error:
        result = str(error).upper().split()
    if turn % 1000 == 0:
        print(values[0], result)
