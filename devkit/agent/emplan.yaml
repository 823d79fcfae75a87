_target_: emplan_agent.EMPlanAgent
_convert_: all

model_path: ??? # the .onnx file from `emplan export`
threads: 1 # for each of the devkit's workers
