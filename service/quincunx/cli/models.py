"""`quincunx models`: the stored models on a server."""

from typing import TYPE_CHECKING, Annotated

import typer

from quincunx.cli.requests import RequestFile, read_request_file
from quincunx.cli.shell import ApiKey, AsJson, ServerUrl, connected, print_json

if TYPE_CHECKING:
    from collections.abc import Sequence

    from quincunx.jobs.schema import ModelSummary

app = typer.Typer(help="Store, list, show and delete the models on a server.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]


def _print_models(models: "Sequence[ModelSummary]") -> None:
    from quincunx.presentation.display import as_text
    from quincunx.presentation.tables.table import Column, Table, numbers

    rows = [[m.name, str(m.version), f"{m.created_at.astimezone():%b %d %H:%M}", m.title or ""] for m in models]
    columns = [Column("name"), *numbers("version"), Column("stored"), Column("title")]
    print(as_text([Table(columns, rows)], shorten=False) or "No models.")


@app.command()
def put(name: Name, file: RequestFile, url: ServerUrl = None, as_json: AsJson = False, api_key: ApiKey = None) -> None:
    """Store a simulation request under a name. If it has changed, it becomes the next version."""
    with connected(url, api_key) as client:
        model = client.put_model(name, read_request_file(file, client))
        if as_json:
            print_json(model.model_dump(mode="json"))
        else:
            _print_models([model])


@app.command("list")
def list_models(url: ServerUrl = None, as_json: AsJson = False, api_key: ApiKey = None) -> None:
    """List the latest version of each of your models."""
    with connected(url, api_key) as client:
        models = list(client.models())
        if as_json:
            print_json([model.model_dump(mode="json") for model in models])
        else:
            _print_models(models)


@app.command()
def show(
    name: Name,
    version: Annotated[int | None, typer.Option(min=1, metavar="N", help="By default, the latest.")] = None,
    url: ServerUrl = None,
    api_key: ApiKey = None,
) -> None:
    """Print a model's request, as JSON that can be edited and stored again."""
    with connected(url, api_key) as client:
        print_json(client.model(name, version).request)


@app.command()
def delete(name: Name, url: ServerUrl = None, api_key: ApiKey = None) -> None:
    """Delete every version of a model. Jobs that were made from it are not affected."""
    with connected(url, api_key) as client:
        client.delete_model(name)
