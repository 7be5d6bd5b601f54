from ._align import align as align
from ._read import read_fixations as read_fixations
from ._read import read_labels as read_labels
from ._read import read_samples as read_samples
from ._read import read_words as read_words
from ._scanpath_events import EventSource as EventSource
