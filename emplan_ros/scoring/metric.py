"""Which of NAVSIM's scores is meant."""

from dataclasses import dataclass

from emplan_ros.core.errors import InputError


@dataclass(frozen=True)
class Metric:
    name: str = "pdms"  # v1's, or v2's "epdms"
    traffic: str = "replay"  # of the log, or "reactive"

    def __post_init__(self) -> None:
        if self.name not in ("pdms", "epdms"):
            raise InputError(f"There is no metric {self.name!r}. Choose pdms or epdms.")
        if self.traffic not in ("replay", "reactive"):
            raise InputError(f"There is no traffic {self.traffic!r}. Choose replay or reactive.")
        if self.is_reactive and not self.is_v2:
            raise InputError("Only EPDMS has reactive traffic. Choose the metric epdms too.")

    @classmethod
    def chosen(cls, name: str | None, traffic: str | None, two_stage: bool) -> "Metric":
        """From options that may have been left out."""
        if two_stage and (name not in (None, "epdms") or traffic not in (None, "reactive")):
            raise InputError("A two-stage split has only EPDMS in reactive traffic. Leave out --metric and --traffic.")
        traffic = traffic or ("reactive" if two_stage else "replay")
        return cls(name or ("epdms" if traffic == "reactive" else "pdms"), traffic)

    @property
    def is_v2(self) -> bool:
        return self.name == "epdms"

    @property
    def is_reactive(self) -> bool:
        return self.traffic == "reactive"

    def __str__(self) -> str:
        if not self.is_v2:
            return "NAVSIM v1 PDMS"
        return "NAVSIM v2 EPDMS" + (" with reactive traffic" if self.is_reactive else "")
