# Builds the folder NAME as a message package, for machines that lack the real one. PyPI has no wheels of these.
# The same names and fields give the same type hashes, so they interoperate with the real packages.
cmake_minimum_required(VERSION 3.16)
project(${NAME})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)

# ament reads the manifest from these two folders, and each stand-in's is written at build time.
configure_file(package.xml.in package.xml)
set(PROJECT_SOURCE_DIR ${CMAKE_BINARY_DIR})
set(CMAKE_CURRENT_SOURCE_DIR ${CMAKE_BINARY_DIR})

file(GLOB messages RELATIVE ${CMAKE_SOURCE_DIR}/${NAME} ${NAME}/msg/*.msg)
list(TRANSFORM messages PREPEND ${CMAKE_SOURCE_DIR}/${NAME}:)
rosidl_generate_interfaces(${NAME} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)
ament_package()
