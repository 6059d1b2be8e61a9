if(KEYWEIR_INSTALL)
  install(FILES keyweir-alerts.yml
    DESTINATION ${CMAKE_INSTALL_DATADIR}/keyweir COMPONENT keyweir-alerts)
endif()
