"""Defines the classes of the commands that talk to Kafka, with one option for each setting."""

from pathlib import Path
from typing import Any, ClassVar

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, SettingsError
from typer.core import TyperOption

from stream_fusion.cli.common.command import Command
from stream_fusion.cli.common.options import ConfigFile
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.settings.models import (
    BrokerSettings,
    DemoSettings,
    RestoreSettings,
    ServeSettings,
    WorkerSettings,
    variable_of,
)

SettingValues = dict[str, Any]


class BrokerCommand(Command):
    """Adds an option for each setting, and passes the settings to the command in `context.obj`."""

    kind: ClassVar[type[BrokerSettings]] = BrokerSettings

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        text, flag, config = _plain_options()
        self._reads_config = any(parameter.name == config.name for parameter in self.params)
        added = [
            _option(name, field, flag if field.annotation is bool else text)
            for name, field in _option_fields(self.kind).items()
        ]
        self.params = [*self.params, *added, *([] if self._reads_config else [config])]

    def invoke(self, ctx: Any) -> Any:
        """Replace the added options with one settings object, and run the command."""
        path = ctx.params["config"] if self._reads_config else ctx.params.pop("config")
        given = {name: ctx.params.pop(name) for name in _option_fields(self.kind)}
        ctx.obj = _resolve_settings(
            self.kind, {k: v for k, v in given.items() if v is not None}, path
        )
        return super().invoke(ctx)


class DemoCommand(BrokerCommand):
    kind = DemoSettings


class RestoreCommand(BrokerCommand):
    kind = RestoreSettings


class ServeCommand(BrokerCommand):
    kind = ServeSettings


class WorkerCommand(BrokerCommand):
    kind = WorkerSettings


def _plain_options() -> list[Any]:
    """Return a text option, a flag and --config, as templates for the generated options.

    Typer makes their types only from a function.
    """
    app = typer.Typer(add_completion=False)

    @app.command()
    def plain(
        text: str | None = None, flag: bool | None = None, config: ConfigFile = None
    ) -> None: ...

    return typer.main.get_command(app).params


def _option(name: str, field: FieldInfo, plain: TyperOption) -> TyperOption:
    """Build the command-line option for one field of the settings."""
    is_security = name.startswith(("security", "tls", "sasl", "oauth", "schema_registry_"))
    return TyperOption(
        param_decls=[name, _flag(name)],
        type_descriptor=plain.type_descriptor,
        is_flag=plain.is_flag,
        help=f"{field.description} Default: {field.default}."
        if field.default
        else field.description,
        metavar=field.title,
        rich_help_panel="Security" if is_security else None,
    )


def _resolve_settings(
    kind: type[BrokerSettings], options: SettingValues, path: Path | None
) -> BrokerSettings:
    """Merge the settings from the command line, the environment and the config file.

    The command line wins over STREAM_FUSION_* variables, and those win over the config.
    """
    config, variables = load_config(path), _from_environment(kind)
    if unknown := sorted(config.worker.keys() - _option_fields(WorkerSettings).keys()):
        allowed = ", ".join(_option_fields(WorkerSettings))
        raise FusionError(f"{path}: worker: {unknown[0]!r} is unknown. Allowed: {allowed}.")
    # The workers' host and port are for their metrics, so the server must not serve records there.
    shared = kind.model_fields.keys() - ({"host", "port"} if kind is ServeSettings else set())
    table = {name: value for name, value in config.worker.items() if name in shared}
    origins = {name: f"{path}: worker.{name}" for name in table}
    origins |= {name: variable_of(name) for name in variables}
    origins |= {name: _flag(name) for name in options}
    chosen = table | variables | options
    for name, value in table.items():
        # Pydantic would accept a boolean as the number 0 or 1.
        if isinstance(value, bool) and kind.model_fields[name].annotation is not bool:
            description = kind.model_fields[name].description
            raise FusionError(f"{path}: worker.{name}: This is not true or false. {description}")
    from_file, from_variable = (
        _validate(kind, chosen | {"client": client}, origins | {"client": origin})
        for client, origin in [
            (config.client, f"{path}: client"),
            (variables.get("client", {}), variable_of("client")),
        ]
    )
    return from_file.model_copy(update={"client": from_file.client | from_variable.client})


def _from_environment(kind: type[BrokerSettings]) -> SettingValues:
    """Return the settings that STREAM_FUSION_* environment variables give."""
    try:
        return EnvSettingsSource(kind)()
    except SettingsError:
        raise FusionError(f"{variable_of('client')}: This is not JSON. Give an object.") from None


def _validate(
    kind: type[BrokerSettings], values: SettingValues, origins: dict[str, str]
) -> BrokerSettings:
    """Validate the settings, or raise an error that says where the bad value was given."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        description = kind.model_fields[name].description or ""
        raise FusionError(f"{origins[name]}: {cause}. {description}".rstrip()) from None


def _option_fields(kind: type[BrokerSettings]) -> dict[str, FieldInfo]:
    """Return the fields that have a description, which are those that get an option."""
    return {name: field for name, field in kind.model_fields.items() if field.description}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
