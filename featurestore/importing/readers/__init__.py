"""One reader for each format. Each gives its file as `Piece`s."""
