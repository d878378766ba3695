"""Adding memories: word for word, or through a job that extracts facts."""

from collections.abc import Sequence
from typing import Unpack

from mcp_memory.core import storing
from mcp_memory.core.jobs.extraction import as_job_input
from mcp_memory.core.jobs.queue import OnProgress, Queueing
from mcp_memory.errors import InvalidInputError
from mcp_memory.records import AddResult, Descriptions, Event, Hit, Json, ScopeIds, Time
from mcp_memory.rules import inputs, scopes, times
from mcp_memory.rules.additions import Addition, with_relations
from mcp_memory.rules.search import ranking
from mcp_memory.store.lance.rows import Row

_MOST_SIMILAR = 3
_LEAST_SIMILARITY = 0.3  # "I live in Tartu" and "I now live in Ghent" have 0.38; unrelated facts stay under 0.25.
_DRAFTS_COMPARED = 4


class Adding(Queueing):
    async def add(
        self,
        text: str | None = None,
        *,
        messages: Sequence[Json] | None = None,
        metadata: Json | None = None,
        categories: Sequence[str] | None = None,
        timestamp: Time | None = None,
        expiration_date: Time | None = None,
        supersedes: Sequence[str] | None = None,
        immutable: bool = False,
        infer: bool = True,
        async_mode: bool = True,
        includes: str | None = None,
        excludes: str | None = None,
        enable_graph: bool | None = None,
        relations: Sequence[Json] | None = None,
        custom_instructions: str | None = None,
        custom_categories: Descriptions | None = None,
        group_chat: bool = True,
        on_progress: OnProgress | None = None,
        **ids: Unpack[ScopeIds],
    ) -> AddResult:
        """Stores a text, or each of `messages` (`role`, `content`, `name`), in one flushed commit.

        With extraction on and `infer`, a job extracts facts instead. The call then returns its `event_id` at once,
        or with `async_mode=False` waits for it. `supersedes` names memories that the new one makes obsolete.
        `custom_instructions` and `custom_categories` stand in for the project's, for this call.
        With a `run_id` and no `user_id`, each message goes to the user or agent in its `name`, unless `group_chat` is
        false.
        """
        self._check_writable()
        extracts = infer and self._space.settings.extraction

        def checked() -> Addition:
            addition = Addition(
                messages=tuple(inputs.messages(text, messages)),
                scope=self._caller.scope(ids),
                metadata=inputs.json_object(metadata or {}, "metadata"),
                categories=inputs.names(categories or (), "categories"),
                timestamp=times.optional_moment(timestamp, "timestamp"),
                expiration_date=times.optional_day(expiration_date, "expiration_date"),
                immutable=bool(immutable),
                supersedes=inputs.names(supersedes or (), "supersedes"),
                relations=inputs.relations(relations or ()),
                enable_graph=self._space.project().enable_graph if enable_graph is None else bool(enable_graph),
                includes=inputs.optional_text(includes, "includes"),
                excludes=inputs.optional_text(excludes, "excludes"),
                custom_instructions=inputs.optional_text(custom_instructions, "custom_instructions"),
                custom_categories=inputs.descriptions(custom_categories or (), "custom_categories"),
                group_chat=bool(group_chat),
            )
            self._space.guard.check_addition(addition)
            if addition.supersedes and not addition.messages:
                raise InvalidInputError("supersedes needs a new memory, but only system messages were given.")
            return addition

        if not extracts:
            return await self._space.write(lambda: self._store_verbatim(checked()))
        event = await self._submit(lambda: self._queue_extraction(checked()))
        if async_mode:
            return AddResult((), "PENDING", "extracted", event_id=event.id)
        event = await self._outcome_of(event.id, on_progress)
        return AddResult(event.results, event.status, "extracted", event_id=event.id, warnings=event.warnings)

    def _queue_extraction(self, addition: Addition) -> Event:
        with self._space.writing():
            self._space.check_retention(addition.users)
            storing.check_replaceable(addition, self._rows(addition.supersedes).values())
            return self._queue("ADD", addition.scope, as_job_input(addition))

    def _store_verbatim(self, addition: Addition) -> AddResult:
        space = self._space
        now = space.now()
        memories = with_relations([addition.draft(each, now) for each in addition.messages], addition.relations)
        drafts = [space.row(each) for each in memories]
        nearby = [hit for draft in drafts[-_DRAFTS_COMPARED:] for hit in self._near(draft, len(addition.supersedes))]
        effect = storing.Effect()
        with space.writing():
            space.check_retention(addition.users)
            obsolete = self._rows(addition.supersedes).values()
            storing.check_replaceable(addition, obsolete)
            storing.add_drafts(space, addition, drafts, effect)
            for row in obsolete:
                users = [each.user_id for each in memories]
                storing.retire(space, [row], effect.results[users.index(row.memory.user_id)].id, effect)
            space.commit(list(effect.rows.values()))
        mentioned = {*addition.supersedes, *(each.id for each in effect.results)}
        nearby.sort(key=lambda hit: hit.score, reverse=True)
        similar = {hit.memory.id: hit for hit in nearby if hit.memory.id not in mentioned}
        return AddResult(
            tuple(effect.results),
            similar=tuple(similar.values())[:_MOST_SIMILAR],
            superseded=addition.supersedes,
            warnings=_verbatim_warnings(addition),
        )

    def _near(self, draft: Row, spare: int) -> list[Hit]:
        """The closest memories that a search with the draft's ids would find."""
        scope = draft.memory.scope
        whole_user = self._caller.default_match == "broad" and scope.user_id is not None
        selection = scopes.of_user(scope.user_id, self.access) if whole_user else scopes.exactly(scope)
        with self._space.index.matching(selection) as matches:
            partition, selected, _ = next(matches)
            cosines = partition.cosines(draft.vectors[0])
            close = selected & partition.findable(self._space.now()) & (cosines >= _LEAST_SIMILARITY)
            best = ranking.best_slots(cosines, close, _MOST_SIMILAR + 1 + spare)
            return [Hit(partition.memory(slot), min(1.0, float(cosines[slot]))) for slot in best]


def _verbatim_warnings(addition: Addition) -> tuple[str, ...]:
    if not addition.messages:
        return ("Nothing was stored: system messages are not memories.",)
    if addition.includes or addition.excludes:
        return ("includes and excludes guide extraction only. The text was stored as it is.",)
    return ()
