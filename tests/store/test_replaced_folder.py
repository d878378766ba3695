import shutil

import pytest

from tests.store.lived_in import listed, opened


@pytest.mark.parametrize("commits_since", [0, 1, 3, 5])
@pytest.mark.parametrize("replacement", ["older copy", "nothing"])
async def test_a_server_serves_what_is_on_disk_after_its_folder_is_replaced(
    folder, tmp_path, replacement, commits_since
):
    server = opened(folder)
    await server.add("Keeps bees")
    shutil.copytree(folder, tmp_path / "copy")
    for text in ("Sails", "Rows", "Knits"):
        await server.add(text)
    assert len(await listed(server)) == 4

    shutil.rmtree(folder)
    if replacement == "older copy":
        shutil.copytree(tmp_path / "copy", folder)
    notes, other = {f"Note {number}" for number in range(commits_since)}, opened(folder)
    for text in notes:
        await other.add(text)

    on_disk = notes | ({"Keeps bees"} if replacement == "older copy" else set())
    assert await listed(server) == on_disk
    assert (await server.add("Sails")).results[0].event == "ADD"
    assert await server.delete_all(user_id="default") == len(on_disk) + 1
    assert await listed(opened(folder)) == await listed(other) == set()


async def test_an_edit_that_a_restored_copy_lacks_is_not_served_from_the_cache(folder, tmp_path):
    server = opened(folder)
    memory_id = (await server.add("Keeps bees")).results[0].id
    shutil.copytree(folder, tmp_path / "copy")
    await server.update(memory_id, "Keeps wasps")
    assert await listed(server) == {"Keeps wasps"}
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "copy", folder)
    await opened(folder).update(memory_id, "Keeps hens")
    assert await listed(server) == {"Keeps hens"}


async def test_an_older_copy_that_is_poured_over_the_folder_loses_no_later_write(folder, tmp_path):
    server = opened(folder)
    await server.add("Keeps bees")
    shutil.copytree(folder, tmp_path / "copy")
    for text in ("Sails", "Rows"):
        await server.add(text)
    await server.aclose()
    shutil.copytree(tmp_path / "copy", folder, dirs_exist_ok=True)

    await opened(folder).add("Knits")
    before = await listed(opened(folder))
    await opened(folder).delete_entities(user_id="somebody else")
    assert before == await listed(opened(folder)) == await listed(server) == {"Keeps bees", "Sails", "Rows", "Knits"}
