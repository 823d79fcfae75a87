# The planner's parameters, at their defaults. Copy this file and pass it as params_file:=FILE.
/**/planner:
  ros__parameters:
    # The weights.safetensors that `emplan train` wrote. There is no default: `sim` is good only in the simulator.
    weights: ""

    # One to eight image topics, in any order. A name that ends in `compressed` is a CompressedImage.
    # Each one's camera_info lies beside it, as in image_transport.
    # cameras: [/camera/left/image_raw, /camera/front/image_raw, /camera/right/image_raw]

    # A file that overrides or replaces CameraInfo and TF, and gives the rear axle and the vehicle's size.
    calibration: ""

    # auto, cpu, cuda or cuda:N.
    device: auto

    # Threads for inference on a CPU. 0 takes torch's default.
    threads: 0

    # Plans a second, at most. Frames beyond that are never decoded. 0 plans on every set.
    max_rate: 0.0

    # In m/s. The only parameter that can be set while running.
    speed_limit: .inf

    # Set this when the plans drive a real vehicle. A safe stop then holds until ~/resume is called, and weights that
    # were trained only in the simulator are refused.
    control: false

    # Configure and activate on start. Turn it off under a lifecycle manager.
    autostart: true
