"""Builds a `table.Table` of plain text for each part of a model or a result. There is a module for each part."""
