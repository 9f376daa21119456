"""Writing a scenario or a configuration so that a person can edit it: one agent, role or job a line."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from allocation.amounts import counted
from cluster.cli.files import write_text
from cluster.cli.terminal import tell

output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file instead of standard output: YAML if it ends in .yaml or .yml, else JSON.",
)
always_json_option = click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as is the default.")


def write_scenario(scenario: Mapping[str, Any], output: Path | None) -> None:
    if output is None or str(output) == "-":
        click.echo(json_text(scenario), nl=False)
        return
    write_text(output, yaml_text(scenario) if output.suffix.lower() in (".yaml", ".yml") else json_text(scenario))
    tell(f"Wrote {counted(len(scenario['agents']), 'agent')} and {counted(len(scenario['jobs']), 'job')} to {output}")


def json_text(document: Mapping[str, Any]) -> str:
    sections = []
    for name, value in document.items():
        if value and isinstance(value, list):
            entries = ",\n".join(f"    {json.dumps(entry)}" for entry in value)
            sections.append(f'  "{name}": [\n{entries}\n  ]')
        else:
            sections.append(f'  "{name}": {json.dumps(value)}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def yaml_text(document: Mapping[str, Any], *, maps_in_lines: bool = False) -> str:
    import yaml

    def dumped(value: object, *, flow: bool | None) -> str:
        return yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=flow, width=-1)

    sections = []
    for name, value in document.items():
        if value and isinstance(value, list):
            sections.append(f"{name}:\n" + "".join(f"- {dumped(entry, flow=True)}" for entry in value))
        elif value and maps_in_lines:
            sections.append(
                f"{name}:\n" + "".join(f"  {dumped({key: value[key]}, flow=True)[1:-2]}\n" for key in value)
            )
        else:
            sections.append(dumped({name: value}, flow=None if isinstance(value, dict) else False))
    return "".join(sections)
