"""What `explain` shows.

A `compilation` is one run of the compiler, kept for questioning. `notes` puts its remarks into
words, with help from `guards` and `blame`. A `Report` lays those beside the source, as `text`, as
JSON, or as a `page` with a `figure` of each nest; `details` has the longer listings.
"""
