// The timer, which deletes the machines that a dead controller leaves behind. timer.json says which.

param location string
param cluster string
param roleId string

var endpoint = environment().resourceManager

resource timer 'Microsoft.Logic/workflows@2019-05-01' = {
  // `burstd check` looks for this name.
  name: 'azburst-timer'
  location: location
  identity: { type: 'SystemAssigned' }
  properties: {
    state: 'Enabled'
    definition: loadJsonContent('timer.json')
    parameters: {
      cluster: { value: cluster }
      // Only some clouds end it with a slash.
      endpoint: { value: endsWith(endpoint, '/') ? take(endpoint, length(endpoint) - 1) : endpoint }
      group: { value: resourceGroup().id }
    }
  }
}

module role 'timer-role.bicep' = {
  name: 'azburst-timer-role'
  params: {
    principalId: timer.identity.principalId
    roleId: roleId
  }
}
