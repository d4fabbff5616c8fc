"""The law of heading.c as an FMU, for trying limphome without Simulink or Modelica. It needs `cc` and the fmu extra.

    python make_fmu.py
    limphome run boat.toml --set controller=heading.fmu

Such a unit has only the functions that limphome calls, and keeps its state in global variables.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import fmpy
import fmpy.fmi2
import fmpy.fmi3

HEADING = {
    "parameter": {"kp": 4.0, "ki": 0.3, "kd": 4.0},
    "input": {"yaw_error_rad": 0.0, "yaw_rate_radps": 0.0},
    "output": {"heading": 0.0, "integral": 0.0},
}
HEADING_STEP = """
    if (isnan(yaw_error_rad) || isnan(yaw_rate_radps)) return 0;
    integral = fmin(fmax(integral + ki * yaw_error_rad * step_s, -1), 1);
    heading = fmin(fmax(kp * yaw_error_rad + integral - kd * yaw_rate_radps, -1), 1);
"""
TYPES = {  # by FMI version and the type of a start value: the names in FMI and in C
    2: {float: ("Real", "double"), int: ("Integer", "int"), bool: ("Boolean", "int")},
    3: {float: ("Float64", "double"), int: ("Int32", "int"), bool: ("Boolean", "_Bool")},
}


def make_fmu(file, variables=HEADING, step=HEADING_STEP, version=3, units=None):
    """`variables` has start values by causality and name; in FMI 3, a list makes an array. `step` is C."""
    listed = [(name, causality, start) for causality, own in variables.items() for name, start in own.items()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "unit")
        (binaries := folder / "binaries" / (fmpy.platform if version == 2 else fmpy.platform_tuple)).mkdir(parents=True)
        ElementTree(description(listed, version, units or {})).write(folder / "modelDescription.xml", "UTF-8")
        Path(name, "unit.c").write_text(source(listed, step, version))
        library = binaries / f"unit{fmpy.sharedLibraryExtension}"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, Path(name, "unit.c"), "-lm"], check=True)
        shutil.move(shutil.make_archive(str(folder), "zip", folder), file)
    return file


def as_list(start):
    return start if isinstance(start, list) else [start]


def description(listed, version, units):
    token = {"guid" if version == 2 else "instantiationToken": "unit"}
    root = Element("fmiModelDescription", token, fmiVersion=f"{version}.0", modelName="unit")
    SubElement(root, "CoSimulation", modelIdentifier="unit")
    if units:
        definitions = SubElement(root, "UnitDefinitions")
        definitions.extend(Element("Unit", name=each) for each in set(units.values()))
    variables, structure = SubElement(root, "ModelVariables"), SubElement(root, "ModelStructure")
    outputs = SubElement(structure, "Outputs") if version == 2 else structure
    for reference, (name, causality, start) in enumerate(listed):
        head = {"name": name, "valueReference": str(reference), "causality": causality}
        head["variability"] = "fixed" if causality == "parameter" else "discrete"
        head |= {"initial": "exact"} if causality == "output" else {}
        tag = TYPES[version][type(as_list(start)[0])][0]
        body = {"start": " ".join(map(str, as_list(start))).lower()} | ({"unit": units[name]} if name in units else {})
        if version == 2:
            SubElement(SubElement(variables, "ScalarVariable", head), tag, body)
        else:
            dimensions = [Element("Dimension", start=str(len(start)))] if isinstance(start, list) else []
            SubElement(variables, tag, head | body).extend(dimensions)
        if causality == "output":
            place = {"index": str(reference + 1)} if version == 2 else {"valueReference": str(reference)}
            SubElement(outputs, "Unknown" if version == 2 else "Output", place)
    if version == 3:
        SubElement(variables, "Float64", name="time", valueReference=str(len(listed)), causality="independent")
    return root


def source(listed, step, version):
    lines = [f"#include <{each}.h>" for each in ("math", "stdio", "stdlib", "string")]
    names = [name.replace(".", "_") for name, _, _ in listed]
    for name, (_, _, start) in zip(names, listed, strict=True):
        values, c_type = (
            ", ".join(repr(float(each)) for each in as_list(start)),
            TYPES[version][type(as_list(start)[0])][1],
        )
        lines.append(f"static {c_type} {name}{'[]' * isinstance(start, list)} = {{{values}}};")
    lines.append(f"static void *places[] = {{{', '.join(f'&{each}' for each in names)}}};")
    lines.append(f"static size_t sizes[] = {{{', '.join(f'sizeof {each}' for each in names)}}};")
    functions = {
        "Instantiate" + "CoSimulation" * (version == 3): "void *NAME(void) { return places; }",
        "DoStep": f"int NAME(void *unit, double t_s, double step_s) {{ {step} return 0; }}",
    }
    for tag, _ in TYPES[version].values():
        for verb, ends in (("Set", "places[references[i]], values"), ("Get", "values, places[references[i]]")):
            functions[verb + tag] = (
                "int NAME(void *unit, unsigned *references, size_t count, char *values) {"
                " for (size_t i = 0; i < count; values += sizes[references[i++]])"
                f" memcpy({ends}, sizes[references[i]]); return 0; }}"
            )
    prefix, binding = f"fmi{version}", fmpy.fmi2.FMU2Slave if version == 2 else fmpy.fmi3.FMU3Slave
    for name in (each for each in dir(binding) if each.startswith(prefix)):
        lines.append(functions.get(name.removeprefix(prefix), "int NAME(void) { return 0; }").replace("NAME", name))
    return "\n".join(lines)


if __name__ == "__main__":
    print(f"Wrote {make_fmu('heading.fmu')}.")
