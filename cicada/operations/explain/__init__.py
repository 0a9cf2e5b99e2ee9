"""Why a schedule ran at some instant, or did not."""

from cicada.operations.explain.answer import Explanation, explain_schedule

__all__ = ["Explanation", "explain_schedule"]
