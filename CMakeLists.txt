cmake_minimum_required(VERSION 3.16)
project(emplan_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# Not ament_python_install_package(): rosidl has already called it for this name.
# File by file, because install(DIRECTORY) would copy the package's symbolic links instead of what they point to.
cmake_policy(SET CMP0009 NEW)
file(GLOB_RECURSE sources FOLLOW_SYMLINKS RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS
  emplan_ros/*.py emplan_ros/*.html emplan_ros/*.msg emplan_ros/*.safetensors emplan_ros/*.yaml)
foreach(source ${sources})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(file ${source} REALPATH)
  install(FILES ${file} DESTINATION ${PYTHON_INSTALL_DIR}/${folder})
endforeach()

foreach(NODE planner behavior follower simulator player autoware)
  # With --symlink-install the file in the build folder is the one that runs, so it must be executable itself.
  configure_file(scripts/node.in configured/${NODE} @ONLY)
  file(COPY ${CMAKE_BINARY_DIR}/configured/${NODE} DESTINATION ${CMAKE_BINARY_DIR}/nodes
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${CMAKE_BINARY_DIR}/nodes/${NODE} DESTINATION lib/${PROJECT_NAME})
endforeach()
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
