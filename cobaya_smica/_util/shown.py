"""The base of results that show themselves in a notebook."""


class Shown:
    def _repr_html_(self) -> str:
        from .. import to_html

        return to_html(self)
