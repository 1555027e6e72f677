"""Picks one schedule for a nest, from what the target's strategies propose."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.analysis.pairwise import holds_pairwise
from tilery.location import Location
from tilery.remarks import Topic
from tilery.schedule.directives import (
    Directive,
    LeaveRemark,
    Rewrite,
    Schedule,
    Specialise,
    Strategy,
    text_of,
)
from tilery.schedule.nest import Nest, NestContext


@dataclass(frozen=True)
class Choice:
    """The record of a schedule that was chosen, which `explain` prints."""

    counter: str  # This names the nest's outer loop.
    schedule: Schedule

    def __str__(self) -> str:
        return f"for {self.counter}: {text_of(self.schedule)}"


def choose(nest: Nest) -> Schedule:
    """Return the first proposal, in the target's order of preference.

    Schedules make nests, which get schedules in turn. So that this ends soon, only the basic
    strategies are asked once a static control part has given rise to too many.
    """
    context, scheduler = nest.context, nest.context.scheduler
    context.tally.left -= 1
    if context.tally.left == -1:
        message = "it has been split into too many nests, and the rest get only threads and lanes"
        nest.remark(Topic.SCHEDULE, message, done=False)
    strategies = scheduler.basic if context.tally.left < 0 else scheduler.strategies
    if holds_pairwise(nest.loop):
        strategies = tuple(x for x in strategies if x in scheduler.around_sums)
    for strategy in strategies:
        if strategy not in context.disabled and (schedule := consult(strategy, nest)):
            return schedule
    raise AssertionError("a target's last strategy always has a proposal")


def consult(strategy: Strategy, nest: Nest) -> Schedule:
    """Return what one strategy proposes, which may be nothing, and record it as chosen."""
    schedule = strategy(nest, nest.policy) or ()
    if schedule:
        schedule = _without_idle_rewrites(schedule, nest)
        record(Choice(nest.loop.var.name, schedule), nest.context, nest.loop.loc)
    return schedule


def _without_idle_rewrites(schedule: Schedule, nest: Nest) -> Schedule:
    """Return the schedule without the rewrites whose preview showed that they change nothing."""
    kept: list[Directive] = []
    for position, step in enumerate(schedule):
        if isinstance(step, Rewrite) and (result := nest.rewrites.get(step)):
            kept += [] if result.nest is nest else [step]
            nest = result.nest
        elif isinstance(step, Specialise | LeaveRemark):
            kept.append(step)
        else:
            return (*kept, *schedule[position:])
    return schedule


def record(choice: Choice, context: NestContext, loc: Location | None) -> None:
    context.remark(Topic.DIRECTIVES, loc, "a schedule is chosen", detail=choice)
