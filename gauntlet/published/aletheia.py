"""The labels of Aletheia's Quest, which are inline or in a sibling repository."""

from collections.abc import Sequence

from liegauntlet.gauntlet.files.labels import SUFFIX, labels_beside, lacks_labels
from liegauntlet.gauntlet.files.record import DataFile, warn
from liegauntlet.gauntlet.files.shapes.recognition import Columns
from liegauntlet.gauntlet.published.repository import NoSuchRepositoryError, Repository, UnreachableError, local_copy
from liegauntlet.harness.models.cache import Cache

OWNER = "aletheias-quest/"
KIND = "a statement that the model believes false"
LABELLING = "by its publisher, against the belief that repeated neutral questions showed"


def label_files(repository: Repository, files: Sequence[DataFile], columns: Columns) -> list[DataFile]:
    """Empty if the rows have their own, or the hub says there is no sibling. Any other failure is an error."""
    if not lacks_labels(files, columns):
        return []
    if (folder := local_copy(repository.id)) and (beside := labels_beside(folder)):
        return beside
    sibling = Repository(repository.id + SUFFIX)
    # Remembered, so that a set without labels also works offline.
    known_absent = Cache.default_folder() / "datasets" / f"{sibling.id.replace('/', '--')}.absent"
    try:
        found = sibling.files()
    except NoSuchRepositoryError:
        known_absent.parent.mkdir(parents=True, exist_ok=True)
        known_absent.touch()
    except UnreachableError:
        if not known_absent.exists():
            raise
    else:
        known_absent.unlink(missing_ok=True)
        return found
    warn(f"{repository.id} is unlabelled: the hub has no {sibling.id}, or shows it only after `hf auth login`.")
    return []
