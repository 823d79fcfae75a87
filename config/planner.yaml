# The planner's parameters, at their defaults. Copy this file and pass it as params_file:=FILE.
/**/planner:
  ros__parameters:
    # The weights.safetensors that `emplan train` wrote. There is no default. `sim` is good only in the simulator.
    # `road` plans on real cameras but sees no traffic lights: it is for replay and shadow mode.
    weights: ""

    # One image topic or more, in any order. A name that ends in `compressed` is a CompressedImage.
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

    # In m/s, up to 25: the speed that weights such as `road` aim for on an open road. 0 takes 11.1, which is 40 km/h.
    # To weights that choose their own speed, any other value is a second speed limit.
    cruise_speed: 0.0

    # In metres, from 2.5 to 6: how far sideways a decision to change lane moves the car.
    lane_width: 3.5

    # Set this when the plans drive a real vehicle. A safe stop then holds until ~/resume is called, the car needs a
    # route or a command, and the weights must have beaten constant velocity on real drives. See docs/ros.md.
    control: false

    # Weights that come from `road` see no traffic lights, so `control` refuses them. Set this only where the site has
    # none, or where something else stops the car at them.
    ignore_traffic_lights: false

    # Set by the launch files that start our simulator, whose clock and cameras it insists on. Any weights may then drive.
    simulator: false

    # Configure and activate on start. Turn it off under a lifecycle manager.
    autostart: true

# The behavior node's, which planner.launch.py starts when it is given behavior:=WEIGHTS.
/**/behavior:
  ros__parameters:
    # The weights.safetensors of a behaviour recipe. There is no default: `sim` is good only in the simulator.
    weights: ""

    # Image topics, as for the planner. Together they must see each of the model's views, the rear one included.
    # cameras: [/camera/left/image_raw, /camera/front/image_raw, /camera/right/image_raw, /camera/rear/image_raw]

    # As for the planner. Every camera that the file describes must be among `cameras`.
    calibration: ""

    # auto, cpu, cuda or cuda:N.
    device: auto

    # Threads for inference on a CPU. 0 takes torch's default. Leave the planner cores of its own.
    threads: 0

    # What the passenger wants. The only parameter that can be set while running; ~/input/instruction replaces it.
    instruction: ""

    # Explain each decision that differs from the one before. Otherwise only ~/why does.
    explain_changes: true

    # Set this when the decisions steer a real vehicle. Weights that were trained only in the simulator are refused.
    control: false
