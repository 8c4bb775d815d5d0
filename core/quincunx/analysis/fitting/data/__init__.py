"""The data of a fit, before any family is tried: reading it, describing it, and finding how it was rounded."""
