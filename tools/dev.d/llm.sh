# [PROMPT] [--model M | --tiny]: runs examples/llm; without a prompt, beside transformers
need_torch
need_python llm .deps/torch
build release stoker_cli stoker_python

program=generate
[[ ${1--} != -* ]] || program=compare
PATH=$PWD/build/bin:$PATH PYTHONPATH=build/python .deps/torch/bin/python -B "examples/llm/$program.py" "$@"
