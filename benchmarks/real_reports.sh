#!/usr/bin/env bash
# Regenerate the committed real-data results: real_reports.sh DATA [OUT [STUDY...]]
# data/README.md lists what DATA holds. Built scenes and stimuli stay in the cache folder.
set -euo pipefail
data=$(cd "${1:?name the folder of outside data}" && pwd)
out=${2:-reports}
work=${MIXLAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mixlab}/report-inputs
sample=$data/mixcardbench-sample qa=$data/qa recordings=$data/recordings
cards_credit="Cards: the demo page of Sridhar et al. (2026), chosen for display, and transcribed by a language model."
audio_credit="Speech: LibriSpeech (CC BY 4.0); other audio, if any: ESC-10, FluidR3 and openly licensed music and effects."

# Without --force, a figure stays as it is while its tables do.
notebook() { mixlab reproduce --force --out "$out" --only "$@"; }

cards() {
  notebook diagnosis -p dataset "$sample/scenes_raw.jsonl" -p card_note "$cards_credit"
}

graders() {
  notebook graders -p grader_dataset "$sample/scenes_raw.jsonl" -p grader_rounds 10 \
    -p grader_credit "$cards_credit" \
    -p health_questions "$qa/mmau/mmau-test-mini.json" -p health_replies "$qa/mmau/outputs"
}

questions() {
  notebook questions -p qa_music_sample 500 -p qa_general_sample 500 \
    -p qa_muchomusic "$qa/muchomusic/muchomusic_rebuilt.csv" -p qa_rul "$qa/rul_muchomusic/RUL-MuchoMusic.json" \
    -p qa_pools "$qa/rul_muchomusic/distractors.json" \
    -p qa_mmau "$qa/mmau/mmau-test-mini.json" -p qa_mmau_replies "$qa/mmau/outputs" \
    -p qa_mmar "$qa/mmar/MMAR-meta.jsonl" -p qa_mmar_replies "$qa/mmar/outputs"
}

realism() {
  notebook realism -p distance_model openai/whisper-tiny \
    -p degradation_audio "$recordings/speech" "$recordings" -p degradation_credit "$audio_credit" \
    -p listening_ratings "$data/listening/neural_codec_mushra/ratings_long.csv" -p listening_scale 0 100 \
    -p listening_topic "MUSHRA quality of speech codecs" \
    -p listening_credit "Ratings: B. Stahl, S. Windtner and A. Sontacchi (CC BY 4.0); not ratings of scenes."
}

building() {
  notebook building -p build_recordings "$recordings/manifest.csv" -p build_scenes 1000 \
    -p build_templates "$data/audioset/eval_strong_2693_with_ancestors.tsv" -p build_ontology "$data/audioset/ontology.json" \
    -p ablation_scenes 200 -p ablation_embedder openai/whisper-tiny
}

controls() {
  mixlab build --recordings "$recordings/manifest.csv" --scenes 500 --rate 24000 --splits train=0.6 test=0.4 --out "$work/bench"
  python "$(dirname "$0")/word_questions.py" "$recordings/manifest.csv" "$work/words.jsonl"
  # The specialists' thresholds were chosen on the tune split, which shares no recording with the test split.
  mixlab build --recordings "$recordings/manifest.csv" --scenes 320 --rate 24000 --splits tune=0.375 test=0.625 \
    --out "$work/held-out"
  YAMNET=$data/yamnet/yamnet.tflite mixlab evaluate --benchmark "$work/held-out/test.jsonl" --model specialists \
    --tagger "$(dirname "$0")/yamnet.py:yamnet" --speech-model openai/whisper-tiny --revision tflite-support \
    --out "$work/specialists"
  tar -xJf "$qa/sakura/sakura_masking.tar.xz" -C "$work"
  notebook controls -p controls_dataset "$work/bench/test.jsonl" -p controls_training "$work/bench/train.jsonl" \
    -p controls_spoken_questions "$work/words.jsonl" -p controls_credit "$audio_credit" \
    -p specialist_scenes "$work/held-out/test.jsonl" -p specialist_replies "$work/specialists/replies" \
    -p masking_replies "$work/pooneh_version" \
    -p specialist_note "The specialists are YAMNet and whisper-tiny."
}

sonicbench() {
  tar -xzf "$qa/sonicbench/results.tar.gz" -C "$work"
  mixlab stimuli --items 32 --seed 0 --out "$work/stimuli"
  notebook sonicbench -p sonic_replies "$work/Results" -p sonic_stimuli "$work/stimuli" -p sonic_folds 8 \
    -p sonic_encoders openai/whisper-tiny facebook/wav2vec2-base-960h -p sonic_encoder_items 32 16
}

mkdir -p "$work"
chosen=${*:3}
for study in ${chosen:-cards graders questions realism building controls sonicbench}; do
  "$study"
done
