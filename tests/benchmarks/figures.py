"""A measured figure beside its bound."""

from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self):
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self):
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        bound = ", ".join(f"{words} {round(amount, 2):,}" for words, amount in bounds if amount is not None)
        verdict = f"{bound:<18}{'met' if self.is_met else 'MISSED'}" if bound else ""
        return f"  {self.name:<60}{round(self.value, 2):>10,}  {verdict}".rstrip()


def report(title, figures):
    """Prints each figure as it comes. True if every bound is met."""
    print(f"\n{title}", flush=True)
    all_met = True
    for figure in figures:
        print(figure, flush=True)
        all_met &= figure.is_met
    return all_met
