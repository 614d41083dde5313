"""The commands `enrol`, `profile`, `detect` and `monitor`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import sobervoice
from sobervoice.cli import options as shared
from sobervoice.cli.options import COMPUTE_OPTIONS, add_shared_options, parse_traits
from sobervoice.cli.printing import print_reading, print_stderr, print_stdout

commands = Typer()

Channel = Annotated[int | None, Option(metavar="N", help="The channel to use, from 1. [default: the voice's]")]
FalseAlarms = Annotated[
    float | None, Option(metavar="SHARE", help="The budget, such as 0.01; in a stream, for each hour. [default: 0.05]")
]
VerifySpeaker = Annotated[bool, Option(help="Check by a voiceprint that the speaker is the profile's owner.")]


@commands.command()
def enrol(
    audio: shared.Recordings,
    out: Annotated[Path, Option(metavar="PROFILE", help="The file to write.")],
    add: Annotated[bool, Option("--add", help="Add to the profile that is there.")] = False,
    replace: Annotated[bool, Option("--replace", help="Replace the profile that is there.")] = False,
    day: Annotated[
        list[str] | None,
        Option(
            metavar="YYYY-MM-DD",
            help="The recording day, once for all files or once for each. [default: each file's modification day]",
        ),
    ] = None,
    prompts: Annotated[
        list[str] | None, Option("--prompt", metavar="TEXT", help="The text of each file, in order, for check-ins.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Also add recordings that get `signs` against the profile.")] = False,
    detector: shared.Detector = None,
    channel: Channel = None,
    verify_speaker: VerifySpeaker = True,
    traits: shared.TraitValues = None,
) -> None:
    """Make a profile from a person's sober recordings."""
    refusals = []

    def report_refusal(refusal: sobervoice.Refusal) -> None:
        refusals.append(refusal)
        print_stderr(f"Left out: {refusal.error}" if refusal.file else f"Note: {refusal.error}")

    enrolled_profile = sobervoice.enrol(
        audio,
        out,
        add=add,
        replace=replace,
        detector=detector,
        verify_speaker=verify_speaker,
        channel=channel,
        traits=parse_traits(traits),
        day=day or None,
        prompts=prompts or None,
        force=force,
        on_refusal=report_refusal,
    )
    privacy_note = (
        "It holds no audio, but its voiceprint is biometric data." if verify_speaker else "It holds no audio."
    )
    print_stdout(
        f"Wrote {out}: {enrolled_profile.clips} clips, {enrolled_profile.speech_s:.0f} s of speech. {privacy_note}"
    )
    _print_sittings(enrolled_profile)
    if not day:
        print_stdout("New recordings were dated by their files' modification times; --day states the day instead.")
    raise Exit(any(refusal.file and refusal.reason_code == "unreadable" for refusal in refusals))


@commands.command()
def profile(
    path: Annotated[Path, Argument(metavar="PROFILE", help="The file that `enrol` wrote.")],
    remove: Annotated[str | None, Option(metavar="SITTING", help="Remove the sitting with this number.")] = None,
) -> None:
    """List the sittings of a profile, or remove one."""
    from sobervoice.io.locks import lock_file

    loaded_profile = sobervoice.Profile.load(path)
    if remove is not None:
        with lock_file(path):
            loaded_profile = sobervoice.Profile.load(path).without(remove)
            loaded_profile.save(path)
    _print_sittings(loaded_profile)


def _print_sittings(loaded_profile: sobervoice.Profile) -> None:
    for sitting in loaded_profile.sittings:
        origin = "" if sitting.supervised else ", learned from a check-in"
        print_stdout(
            f"Sitting {sitting.id}: {sitting.day}, {sitting.clips} clips, {sitting.speech_s:.0f} s of speech{origin}"
        )


@commands.command()
@add_shared_options(*COMPUTE_OPTIONS)
def detect(
    audio: shared.Recordings,
    detector: shared.Detector = None,
    profile: shared.Profile = None,
    together: Annotated[bool, Option("--together", help="One reading for all files, of one person.")] = False,
    false_alarms: FalseAlarms = None,
    segments: Annotated[bool, Option("--segments", help="Also give each segment's time and score.")] = False,
    channel: Channel = None,
    verify_speaker: VerifySpeaker = True,
    as_json: shared.Json = False,
    traits: shared.TraitValues = None,
    **options: Any,
) -> None:
    """Give a reading for each recording."""
    has_failed = False
    for reading in sobervoice.detect(
        audio,
        detector=detector,
        profile=profile,
        together=together,
        false_alarms=false_alarms,
        verify_speaker=verify_speaker,
        channel=channel,
        segments=segments,
        traits=parse_traits(traits),
        **options,
    ):
        print_reading(reading, as_json)
        has_failed |= not isinstance(reading, sobervoice.Reading)
    raise Exit(has_failed)


@commands.command()
def monitor(
    source: Annotated[
        str | None,
        Argument(metavar="[FILE|-]", help="A recording, or - for one, or for 16-bit mono PCM, on standard input."),
    ] = None,
    mic: Annotated[bool, Option("--mic", help="Listen to the microphone.")] = False,
    detector: shared.Detector = None,
    profile: shared.Profile = None,
    false_alarms: FalseAlarms = None,
    rate: Annotated[int | None, Option(metavar="HZ", help="The rate of PCM. [default: 16000]")] = None,
    channel: Channel = None,
    verify_speaker: VerifySpeaker = True,
    as_json: shared.Json = False,
    traits: shared.TraitValues = None,
) -> None:
    """Monitor a stream, with a reading after each segment of speech."""
    for reading in sobervoice.monitor(
        source,
        microphone=mic,
        detector=detector,
        profile=profile,
        false_alarms=false_alarms,
        verify_speaker=verify_speaker,
        sample_rate=rate,
        channel=channel,
        traits=parse_traits(traits),
    ):
        print_reading(reading, as_json)
