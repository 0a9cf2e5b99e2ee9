"""Why a schedule ran at some instant, or did not."""

from cicada.operations.health.explain.answer import Explanation, explain_schedule

__all__ = ["Explanation", "explain_schedule"]
