"""The scales and closed vocabularies of MixCards (Tables 8 and 11-13). Scales run from index 0 up."""

MODALITIES = ("speech", "music", "sfx")

LOUDNESS_LABELS = ("Extremely quiet", "Very quiet", "Quiet", "Medium", "Loud", "Very loud")
BAND_LEVELS = ("very-low", "low", "medium-low", "medium", "medium-high", "high", "very-high")
BANDS_HZ = ("125", "250", "500", "1000", "2000", "3000", "4000", "6000", "8000", "10000")
TEMPO_LABELS = ("very slow", "slow", "medium", "fast", "very fast")
PLURALITY_LABELS = ("none", "one", "multiple")


def _words(text: str) -> tuple[str, ...]:
    return tuple(" ".join(word.split()) for word in text.split(","))


# field -> axis -> tags
AXES = {
    "perceived_audio_quality": {
        "fidelity": _words("low-fidelity, clear, high-fidelity"),
        "space": _words("dry, room reverb, reverb-heavy"),
        "frequency balance": _words("bass-heavy, muffled, thin, harsh"),
        "drive": _words("distorted"),
        "noise": _words("low background noise, high background noise"),
    },
    "temporal_descriptors": {
        "occurrence": _words("single event, intermittent, periodic, rhythmic, continuous"),
        "loudness dynamics": _words("fade in, fade out, sustained, sustained with occasional bursts, impact/abrupt"),
        "timbre dynamics": _words("rising, falling, oscillating"),
    },
    "intelligibility": {
        "level": _words("highly intelligible, mostly intelligible, degraded intelligibility"),
        "channel": _words("clean channel, poor channel quality"),
    },
    "emotion": {"emotion": _words("neutral, excited/happy, angry/stressed, sad/subdued, calm")},
}

# field -> tags
VOCABULARIES = {
    **{field: tuple(tag for tags in axes.values() for tag in tags) for field, axes in AXES.items()},
    "mood": _words("amazement, solemnity, tenderness, nostalgia, calmness, power, joyful activation, tension, sadness"),
    "music_descriptors": _words(
        """rhythmic, layered, repetitive, sparse, sustained, dissonant, syncopated, percussive, minimalist,
        complex, arpeggiated, synthetic, glitchy, gritty, delicate, plucked, raw, melodic, warm, groovy, bright,
        abrupt, harmonic, high-pitched, rapid, intricate, punchy, orchestral, unpolished, detuned, lively,
        looping, evolving, static, ornamental, frenetic"""
    ),
    "instruments": _words(
        """piano, electric piano, organ, harpsichord, synthesizer, accordion, guitar, electric guitar,
        acoustic guitar, bass guitar, ukulele, banjo, mandolin, lute, sitar, harp, violin, viola, cello,
        double bass, strings, trumpet, trombone, tuba, french horn, brass, flute, piccolo, clarinet, oboe,
        bassoon, saxophone, bagpipes, harmonica, woodwinds, drums, drum machine, percussion, cymbals, timpani,
        congas, tabla, darbuka, timbales, shaker, triangle, gong, handpan, glockenspiel, xylophone, marimba,
        vibraphone, bell, chimes, vocals, choir, whistling, beatboxing"""
    ),
}

# GEMS-9's own factor names (Zentner, Grandjean and Scherer 2008) for the three moods that MixCards renames.
MOOD_SYNONYMS = {"wonder": "amazement", "transcendence": "solemnity", "peacefulness": "calmness"}
